"""Finds secrets, and replaces them by keyed digests before anything else sees them."""
