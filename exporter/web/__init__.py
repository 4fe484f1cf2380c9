"""The daemon's HTTP server: metrics, health, the read-only page and its API."""
