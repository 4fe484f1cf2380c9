"""Notifications: their bodies and their delivery."""
