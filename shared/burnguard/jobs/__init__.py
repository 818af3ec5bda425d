"""What `burn run` does around its command: watch it, end it, and give it a proxy."""
