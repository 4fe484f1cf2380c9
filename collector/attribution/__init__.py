"""Who wrote to a tree: a privileged helper process that finds out, and the daemon's end of the line to it."""
