"""One module for each layout: how its source becomes resources."""
