"""Find out who wrote to a tree: a privileged helper process that asks the kernel, and the daemon's client for it."""
