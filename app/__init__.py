"""Show: the command line and the dashboard."""
