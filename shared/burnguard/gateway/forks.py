"""Keep gateways safe across `os.fork`.

A child must not inherit a half-made decision, so a fork waits for each gateway's mutex. Nor may it record its parent's
queued events a second time, or keep its parent's calls in flight alive.
"""

import os
import threading
import weakref
from typing import Protocol


class ForkSafe(Protocol):
    def before_fork(self) -> None: ...
    def after_fork_in_parent(self) -> None: ...
    def after_fork_in_child(self) -> None: ...


_registered: weakref.WeakSet[ForkSafe] = weakref.WeakSet()
_this_thread = threading.local()  # Two threads may fork at once.


def register(gateway: ForkSafe) -> None:
    """Unlike `os.register_at_fork`, this does not keep the gateway alive."""
    _registered.add(gateway)


def _before() -> None:
    _this_thread.paused = sorted(_registered, key=id)  # A fixed order, so that two forks cannot deadlock.
    for gateway in _this_thread.paused:
        gateway.before_fork()


def _after_in_parent() -> None:
    while _this_thread.paused:
        _this_thread.paused.pop().after_fork_in_parent()


def _after_in_child() -> None:
    while _this_thread.paused:
        _this_thread.paused.pop().after_fork_in_child()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=_after_in_parent, after_in_child=_after_in_child)
