"""Places that stores exchange journal files with."""
