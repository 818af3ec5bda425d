"""The standard streams of this process, and of the host that started it."""

import os
import sys

if sys.platform == "win32":
    from burnguard.platforms.windows import streams as _here
else:
    from burnguard.platforms.posix import streams as _here

write_errors = _here.write_errors
can_share_errors = _here.can_share_errors
has_one_output = _here.has_one_output
draws_on_terminal = _here.draws_on_terminal
is_taken_over = _here.is_taken_over
reader_stays = _here.reader_stays


def take_input() -> int:
    """Move standard input to a new descriptor, for a thread that will wait on it.

    On Windows, loading a library or starting a program can hang while another thread reads standard input itself.
    """
    moved = os.dup(0)
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    return moved
