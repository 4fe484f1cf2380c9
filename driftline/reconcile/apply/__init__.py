"""Brings the actual state back to the record."""
