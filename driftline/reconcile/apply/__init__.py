"""Apply: write to a tree so that it matches the record."""
