"""One module for each command, listed in `pacekeeper.app.cli`."""
