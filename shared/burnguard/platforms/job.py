"""Start a command, wait for it, and end it with all that it started."""

import sys

if sys.platform == "win32":
    from burnguard.platforms.windows.job import RunningJob, write_launcher
    from burnguard.platforms.windows.job import WholePopen as Popen
else:
    from subprocess import Popen

    from burnguard.platforms.posix.job import RunningJob, write_launcher

__all__ = ["Popen", "RunningJob", "write_launcher"]
