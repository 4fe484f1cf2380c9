"""The files of a fleet: what each host writes to a folder or an object store, and how they are read."""
