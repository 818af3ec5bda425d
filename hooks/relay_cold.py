"""When no worker answers: start one or wait for it, and failing that, handle the request in this process."""

import _socket
import sys
import time

import relay

TRIES = 3  # Workers that may die on one request.
MISSING = "burn is not installed, so nothing is checked. Its README says how to install it."


def serve(name: str, payload: bytes, id: str, path: str, request: bytes) -> "relay.Reply | None":
    """With a `path` but no `request`, the worker there has already been waited for in vain."""
    try:
        if request:
            return _through_worker(path, request)
        if path:
            _abandon(path)
    except TimeoutError:
        _abandon(path)
    except (OSError, EOFError, ValueError):
        pass
    try:
        return _here(name, payload, id)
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


def apology(silence: str, notice: str, failure: int) -> "relay.Reply":
    """The reply when burn cannot run. That it is missing is said once; that it is broken, each time."""
    import os

    if _importable() or _command():
        message = "burn could not run. To find out why: burn doctor"
        return (notice % message if notice else silence).encode(), f"{message}\n".encode(), failure
    folder = os.environ.get("CLAUDE_PLUGIN_DATA") or os.environ.get("BURN_HOME") or "~/.burn"
    try:
        os.makedirs(os.path.expanduser(folder), 0o700, exist_ok=True)
        os.close(os.open(os.path.join(os.path.expanduser(folder), "said-missing"), os.O_CREAT | os.O_EXCL, 0o600))
    except OSError:
        return silence.encode(), b"", 0
    return (notice % MISSING if notice else silence).encode(), b"", 0


def _through_worker(path: str, request: bytes) -> "relay.Reply":
    deadline, tries = time.monotonic() + relay.TAKEN_WITHIN, TRIES
    while True:
        _start(path)
        try:
            return relay.ask(path, request)
        except (FileNotFoundError, ConnectionRefusedError, BlockingIOError):  # Not listening yet, or its queue is full.
            if time.monotonic() > deadline:
                raise TimeoutError from None
            time.sleep(0.01)
        except (ConnectionError, EOFError):
            tries -= 1
            if not tries:
                raise


def _start(path: str) -> None:
    """Start the worker, unless one lives or another hook is starting it.

    The worker inherits the lock and a socket that already listens, so the other hooks queue while it loads.
    """
    import fcntl
    import posix

    name = path.removesuffix("sock") + "lock"
    try:
        lock = posix.open(name, posix.O_RDWR | posix.O_CREAT, 0o600)
    except FileNotFoundError:
        _launcher()
        _make_folder(path.rpartition("/")[0])
        lock = posix.open(name, posix.O_RDWR | posix.O_CREAT, 0o600)
    listener = _socket.socket(_socket.AF_UNIX)
    try:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return
        posix.utime(lock)
        _remove(path)
        relay.reach(listener.bind, path)
        posix.chmod(path, 0o600)
        listener.listen(4096)
        import subprocess

        subprocess.Popen(
            [*_launcher(), str(listener.fileno()), str(lock), path],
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


def _abandon(path: str) -> None:
    """Let the next hook start a new worker in place of a hung one, which leaves if it ever wakes."""
    import os

    lock = path.removesuffix("sock") + "lock"
    try:
        if abs(time.time() - os.stat(lock).st_mtime) > 2 * relay.TAKEN_WITHIN:  # Or it may be the replacement.
            _remove(path)
            _remove(lock)
    except OSError:
        pass


def _here(name: str, payload: bytes, id: str) -> "relay.Reply | None":
    import os

    while len(payload) > relay.MAX_INPUT and sys.stdin.buffer.read(1 << 20):
        pass  # A host may fail on a pipe that was closed early.
    if _importable():
        import gc

        gc.disable()  # Imports make no garbage, and this process is about to end.
        from burnguard.hook.worker.requests import respond

        try:
            directory = os.getcwd()
        except OSError:
            directory = "/"
        return respond(name, payload, dict(os.environ), directory, sys.argv, id)
    if command := _command():
        import subprocess

        words = [command, "hook", name, *sys.argv[1:]]
        done = subprocess.run(words, input=payload, capture_output=True, env={**os.environ, "BURN_NO_WORKER": "1"})
        return done.stdout, done.stderr, done.returncode
    return None


def _launcher() -> "list[str]":
    if _importable():
        return [sys.executable, "-E", "-P", "-m", "burnguard.hook.worker"]
    if command := _command():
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


def _command() -> "str | None":
    import os
    import shutil

    checkout = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))
    # `scripts/burn` installs into the checkout. A plugin is only a copy of one, and any other .venv is not ours.
    in_checkout = os.path.isdir(f"{checkout}/shared/burnguard") and "CLAUDE_PLUGIN_ROOT" not in os.environ
    own = [f"{checkout}/.venv/bin"] if in_checkout else []
    folders = [*own, *os.get_exec_path(), os.path.expanduser("~/.local/bin")]
    return shutil.which("burn", path=os.pathsep.join(filter(os.path.isabs, folders)))


def _make_folder(folder: str) -> None:
    import os

    os.makedirs(os.path.dirname(folder), 0o700, exist_ok=True)
    os.makedirs(folder, 0o700, exist_ok=True)


def _remove(path: str) -> None:
    import posix

    try:
        posix.unlink(path)
    except FileNotFoundError:
        pass
