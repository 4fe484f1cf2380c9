"""Brings the record forward to the actual state."""
