"""The state directory: the name of each file in it, its lock, its key and the targets that it remembers."""
