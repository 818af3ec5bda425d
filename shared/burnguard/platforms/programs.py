"""Start other programs."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import Any

if sys.platform == "win32":
    import errno

    from burnguard.platforms import PROGRAM_ENDINGS

    def find(name: str, env: Mapping[str, str] = os.environ) -> str | None:
        """`shutil.which` would look in the working directory first, where a repository may have put a program."""
        folders = [""] if os.path.dirname(name) else filter(None, env.get("PATH", "").split(os.pathsep))
        endings = [""] if name.lower().endswith(PROGRAM_ENDINGS) else PROGRAM_ENDINGS
        paths = (os.path.join(folder.strip('"'), name + ending) for folder in folders for ending in endings)
        return next(filter(os.path.isfile, paths), None)

    def runnable(words: Sequence[str], env: Mapping[str, str] = os.environ) -> str | list[str]:
        """npm installs a program as NAME.cmd. cmd.exe reads such a script's arguments, so they are quoted for it."""
        program = find(words[0], env) or (words[0] if os.path.dirname(words[0]) else "")
        if not program:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), words[0])
        if not program.lower().endswith((".bat", ".cmd")):
            return [program, *words[1:]]
        if any(set(word) & {"\r", "\n"} for word in words):
            raise OSError(errno.EINVAL, "Windows cannot pass a line break to a .cmd or .bat script")
        # An empty part of a variable follows each %, so that cmd.exe finds no variable's name after it.
        line = " ".join(map(quoted_for_script, (os.path.abspath(program), *words[1:]))).replace("%", "%%cd:~,%")
        shell = os.path.join(os.environ["SYSTEMROOT"], "System32", "cmd.exe")
        return f'"{shell}" /e:on /v:off /d /s /c "{line}"'

    def quoted_for_script(word: str) -> str:
        """One word, both to cmd.exe and to the program to which a script passes it on."""
        import re

        if re.fullmatch(r"[\w#$*+./:?@\\-]+", word, re.ASCII):
            return word
        return '"' + re.sub(r'(\\*)("|\Z)', r"\1\1\2\2", word) + '"'

    def start_detached(command: str | Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
        """With no console at all, each program that it starts would open a window. So it gets a hidden one."""
        flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
        try:
            return subprocess.Popen(command, creationflags=flags | subprocess.CREATE_BREAKAWAY_FROM_JOB, **options)
        except PermissionError:  # This process is in a job object that lets none leave.
            return subprocess.Popen(command, creationflags=flags, **options)

else:

    def find(name: str, env: Mapping[str, str] = os.environ) -> str | None:
        import shutil

        return shutil.which(name, path=env.get("PATH"))

    def runnable(words: Sequence[str], env: Mapping[str, str] = os.environ) -> str | list[str]:
        """What to give `subprocess`, so that it starts the program that a shell would, with exactly these arguments."""
        return list(words)

    def start_detached(command: str | Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
        """Start a process that neither Ctrl-C nor the end of this one reaches."""
        return subprocess.Popen(command, start_new_session=True, **options)


def needed_variables() -> dict[str, str]:
    """What a program that gets no other variables needs to start. On Windows, these lead it to its libraries."""
    return {name: os.environ[name] for name in ("SYSTEMROOT", "PATH") if sys.platform == "win32" and name in os.environ}
