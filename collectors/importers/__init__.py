"""Read other tools' files. reading.py says how a reader is written, and formats.py lists them."""
