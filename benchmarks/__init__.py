"""`make bench`: Driftline beside the tools that people already have."""
