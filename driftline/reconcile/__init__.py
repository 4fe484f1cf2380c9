"""Closes drift: the world goes back (apply), or the record comes forward (adopt)."""
