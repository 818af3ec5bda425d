"""Fold events into sessions and judge them. Pure: no I/O, no clock, no host names."""
