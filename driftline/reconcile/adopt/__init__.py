"""Adopt: edit the record so that it matches the actual state."""
