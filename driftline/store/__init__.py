"""The history in DuckDB: one writer, and copies for readers."""
