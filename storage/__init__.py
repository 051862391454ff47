"""Keep: the journal, the DuckDB database that follows it, and queries."""
