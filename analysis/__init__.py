"""Judge: pure functions from measurements to summaries and changes."""
