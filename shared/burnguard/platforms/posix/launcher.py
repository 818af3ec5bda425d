import os
import shlex
from collections.abc import Sequence


def write_shell_script(path: str, command: Sequence[str]) -> None:
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o700)) as file:
        file.write(os.fsencode(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n'))
