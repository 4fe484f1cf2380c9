"""Gets another tool's document, from a file, a command or `driftline ingest`. It is never written anywhere."""
