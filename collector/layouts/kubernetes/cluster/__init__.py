"""A live cluster: listed and watched, and never written to."""
