"""Judge one action: shell, paths, source and injection."""
