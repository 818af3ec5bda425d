"""Kilo CLI. It is built on OpenCode 1, and has its plugin interface and its tables."""
