"""A file's ACL, capabilities, xattrs and flags as text, and back."""
