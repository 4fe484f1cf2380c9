"""Finds where the two sides of one resource differ, and classifies each difference."""
