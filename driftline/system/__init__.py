"""What Driftline needs of the operating system: the clock, files, text, accounts and commands."""
