"""File formats. Each reads, locates and edits its fields in a file of its own, and raises nothing but ParseError."""
