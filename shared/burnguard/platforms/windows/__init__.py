"""The versions for Windows."""
