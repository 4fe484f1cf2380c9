"""The kinds of record: what a target should be."""
