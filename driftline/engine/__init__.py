"""Runs the cycle of one target, and holds what it has committed."""
