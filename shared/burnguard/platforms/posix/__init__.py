"""The versions for Linux and macOS."""
