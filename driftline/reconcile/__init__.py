"""Closes drift: `apply` changes the actual state to match the record, and `adopt` does the opposite."""
