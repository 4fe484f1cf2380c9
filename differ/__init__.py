"""Compares the two sides and keeps the episodes. Pure: no files, no database, no clock."""
