class BurnError(Exception):
    """A failure that a person can act on. Its text is one line that names the cause."""
