"""Reads and watches a directory tree."""
