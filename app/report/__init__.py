"""The report of a comparison: a value, and its forms as text, Markdown and JSON."""
