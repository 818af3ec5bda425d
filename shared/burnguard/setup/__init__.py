"""Putting burn into hosts' settings, and checking that it works there."""
