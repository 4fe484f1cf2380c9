"""The HTTP server of a daemon or a fleet: metrics, health, the read-only page and its API."""
