"""One module per host."""
