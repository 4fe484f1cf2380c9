"""The value that is in force where a program reads a file together with its drop-ins."""
