"""A network namespace with only loopback, for this thread and all that it starts."""

import os
import socket
import struct
import warnings
from contextlib import contextmanager

_OWN = "/proc/thread-self/ns/net"
_outer = []


@contextmanager
def loopback_only():
    try:
        outer = os.open(_OWN, os.O_RDONLY)
        os.unshare(os.CLONE_NEWNET)
    except (OSError, AttributeError) as error:
        warnings.warn(f"no network namespace, so real programs could reach the network: {error}", stacklevel=1)
        yield
        return
    import fcntl

    with socket.socket() as probe:
        fcntl.ioctl(probe, 0x8914, struct.pack("16sH22x", b"lo", 0x41))  # SIOCSIFFLAGS: up and running
    _outer.append(outer)
    try:
        yield
    finally:
        os.setns(_outer.pop(), os.CLONE_NEWNET)
        os.close(outer)


@contextmanager
def for_installing():
    """Step back to the network that the test run began in."""
    if not _outer:
        yield
        return
    with open(_OWN) as inner:
        os.setns(_outer[0], os.CLONE_NEWNET)
        try:
            yield
        finally:
            os.setns(inner, os.CLONE_NEWNET)
