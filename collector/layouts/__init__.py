"""One package for each layout, with its source, its advice and its preset."""
