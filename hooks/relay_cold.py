"""What the relay needs when no worker answers: to start one or, failing that, to handle the request in this process.

`plugin_variable` is set when these scripts are a plugin's copy, which may run on a Python that does not have burn.
"""

import sys
import time

TYPE_CHECKING = False  # Importing `typing` for this would slow every start.
if TYPE_CHECKING:
    from collections.abc import Callable

MISSING = "burn is not installed, so nothing is checked. Its README says how to install it."
MOST_WORKERS = 8  # A host may give every hook a sandbox of its own. Further hooks do without a worker.

Reply = tuple[bytes, bytes, int]  # stdout, stderr, exit code


def serve(name: str, payload: bytes, id: str, plugin_variable: str, waited: float) -> "Reply | None":
    """Handle a request with no worker. It gives None if burn is missing or broken."""
    try:
        return _without_worker(name, payload, id, plugin_variable, waited)
    except Exception as error:  # A broken install must not end in an exit code that a host reads as a denial.
        print(f"burn: {error!r}", file=sys.stderr)
        _log(error)
        return None


def _log(error: Exception) -> None:
    try:
        from burnguard.store import error_log, home

        error_log.record(home.state_dir(), error, "a hook")
    except Exception:  # The install is too broken even for this.
        pass


def apology(silence: str, notice: str, failure: int, plugin_variable: str, data_variable: str) -> Reply:
    """The reply when burn cannot run. That it is missing is said once; that it is broken, each time."""
    import os

    if _importable() or _command(plugin_variable):
        message = "burn could not run. To find out why: burn doctor"
        return (notice % message if notice else silence).encode(), f"{message}\n".encode(), failure
    folder = os.environ.get(data_variable) or os.environ.get("BURN_HOME") or "~/.burn"
    try:
        os.makedirs(os.path.expanduser(folder), 0o700, exist_ok=True)
        os.close(os.open(os.path.join(os.path.expanduser(folder), "said-missing"), os.O_CREAT | os.O_EXCL, 0o600))
    except OSError:
        return silence.encode(), b"", 0
    return (notice % MISSING if notice else silence).encode(), b"", 0


def abandon_worker(path: str, older_than: float) -> None:
    """Let the next hook start a new worker in place of a hung one, which leaves if it ever wakes."""
    import os

    # On Windows each worker has a lock of its own, which is in no other's way.
    lock = path if sys.platform == "win32" else path.removesuffix("sock") + "lock"
    try:
        if abs(time.time() - os.stat(lock).st_mtime) > older_than:  # A younger one may be the replacement.
            _remove(path)
            _remove(lock)
    except OSError:
        pass


def _without_worker(name: str, payload: bytes, id: str, plugin_variable: str, waited: float) -> "Reply | None":
    import os

    if _importable():
        import gc

        gc.disable()  # Imports make no garbage, and this process is about to end.
        from burnguard.hook.worker.requests import respond

        try:
            directory = os.getcwd()
        except OSError:
            directory = "/"
        return respond(name, payload, dict(os.environ), directory, sys.argv, id, waited=waited)
    if command := _command(plugin_variable):
        import subprocess

        words = [command, "hook", name, *sys.argv[1:]]
        done = subprocess.run(words, input=payload, capture_output=True, env={**os.environ, "BURN_NO_WORKER": "1"})
        return done.stdout, done.stderr, done.returncode
    return None


def launcher(plugin_variable: str) -> "list[str]":
    if _importable():
        return [sys.executable, "-E", "-P", "-m", "burnguard.hook.worker"]
    if command := _command(plugin_variable):
        return [command, "hook", "--serve"]
    raise PermissionError(MISSING)


def _importable() -> bool:
    """Whether this Python is the one that burn is installed in. A plugin's often is not."""
    if sys.flags.no_site and "site" not in sys.modules:
        import site

        site.main()
    try:
        import burnguard  # noqa: F401
    except ImportError:
        return False
    return True


def _command(plugin_variable: str) -> "str | None":
    import os
    import shutil

    checkout = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))
    # `scripts/burn` installs into the checkout. A plugin is only a copy of one, and any other .venv is not ours.
    in_checkout = os.path.isdir(f"{checkout}/shared/burnguard") and not os.environ.get(plugin_variable)
    scripts, name = ("Scripts", "burn.exe") if sys.platform == "win32" else ("bin", "burn")
    own = [f"{checkout}/.venv/{scripts}"] if in_checkout else []
    folders = filter(os.path.isabs, [*own, *os.get_exec_path(), os.path.expanduser("~/.local/bin")])
    # Given only the name, Windows would look in the working directory first.
    return next(filter(None, (shutil.which(os.path.join(folder, name)) for folder in folders)), None)


def _remove(path: str) -> None:
    import os

    try:
        os.unlink(path)
    except FileNotFoundError:
        pass


if sys.platform != "win32":
    import _socket

    def start_worker(path: str, reach: "Callable[[object, str], None]", plugin_variable: str) -> None:
        """Start the worker, unless one lives or another hook is starting it.

        The worker inherits the lock and a socket that already listens, so the other hooks queue while it loads.
        """
        import fcntl
        import posix

        name, folder = path.removesuffix("sock") + "lock", path.rpartition("/")[0]
        try:
            lock = posix.open(name, posix.O_RDWR)
        except FileNotFoundError:
            launcher(plugin_variable)  # This raises if burn is missing, before any folder is made.
            _make_folder(folder)
            if _count_workers(folder) >= MOST_WORKERS:
                raise PermissionError("there are too many workers") from None
            lock = posix.open(name, posix.O_RDWR | posix.O_CREAT, 0o600)
        listener = _socket.socket(_socket.AF_UNIX)
        try:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return
            posix.utime(lock)
            _remove(path)
            reach(listener.bind, path)
            posix.chmod(path, 0o600)
            listener.listen(4096)
            import subprocess

            subprocess.Popen(
                [*launcher(plugin_variable), str(listener.fileno()), str(lock), path],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=(listener.fileno(), lock),
                start_new_session=True,
                cwd="/",
            )
        finally:
            listener.close()
            posix.close(lock)

    def is_worth_waiting_for(path: str, started_within: float) -> bool:
        """Whether a silent worker may be starting, or waiting for the processor, and is not known to hang."""
        import os

        lock = path.removesuffix("sock") + "lock"
        try:
            if abs(time.time() - os.stat(lock).st_mtime) < started_within:
                return True
            with open("/proc/loadavg", "rb") as load:  # How many threads want a processor right now.
                wanting: float = int(load.read().split()[3].partition(b"/")[0])
        except (OSError, IndexError, ValueError):
            wanting = os.getloadavg()[0]
        return wanting > 12 * (os.cpu_count() or 1) and _may_want_a_processor(lock)

    def _may_want_a_processor(lock: str) -> bool:
        """False if Linux says that the worker which holds this lock is stopped, or that all its threads sleep."""
        import os

        try:
            with open(lock, "rb") as file:
                threads = f"/proc/{int(file.read().partition(b' ')[0])}/task"
            for thread in os.listdir(threads):
                with open(f"{threads}/{thread}/stat", "rb") as file:
                    if file.read().rpartition(b")")[2].split()[0] == b"R":
                        return True
        except (OSError, IndexError, ValueError):
            return True
        return False

    def _count_workers(folder: str) -> int:
        import fcntl
        import os

        count = 0
        for name in os.listdir(folder):
            if name.endswith(".sock"):
                try:
                    with open(f"{folder}/{name.removesuffix('sock')}lock", "rb") as lock:
                        fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
                except OSError as error:
                    count += isinstance(error, BlockingIOError)
        return count

    def _make_folder(folder: str) -> None:
        import os

        os.makedirs(os.path.dirname(folder), 0o700, exist_ok=True)
        os.makedirs(folder, 0o700, exist_ok=True)
