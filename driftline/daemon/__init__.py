"""The long-running process behind `driftline watch`."""
