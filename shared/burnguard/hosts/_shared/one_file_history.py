"""The parts of a `history` module for a host that keeps all of a session's usage in one file."""

import os


def root(path: str) -> str:
    return path


def possible_children(root: str) -> tuple[list[str], list[str]]:
    return [os.path.dirname(root)], []


def is_child(path: str, root: str) -> bool:
    return False


def possible_originals(root: str) -> list[str]:
    return []
