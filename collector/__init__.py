"""Turns a source into observations. Secrets stop here."""
