"""Fold events into the state of each session, and judge them. It does no I/O, reads no clock and names no host."""
