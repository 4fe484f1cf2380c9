"""Carry out the commands' requests: inside the daemon if one is running, and otherwise in the command itself."""
