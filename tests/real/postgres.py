"""A real PostgreSQL on loopback, in a scratch folder."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import psycopg

from tests.helpers import free_port, has_ended, wait_until
from tests.real.programs import conda

NOBODY = 65534
PEOPLE = ("admin", "alice", "bob", "carol")
PASSWORD = "hunter2-is-secret"  # Only the role `dave` needs one.


class Server:
    def __init__(self, folder):
        self.bin, self.data, self.port = conda("postgresql=18.6"), folder / "data", free_port()
        self._numbers, self._log, self.process = count(), folder / "log", None
        self._before, self._options = [], {"env": {"LANG": "C"}, "cwd": folder}
        if os.geteuid() == 0:
            self._leave_root(folder)
        initdb = [self.bin / "initdb", "-D", self.data, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync"]
        subprocess.run([*self._before, *initdb], check=True, capture_output=True, timeout=120, **self._options)
        (self.data / "pg_hba.conf").write_text(
            "host all dave 127.0.0.1/32 scram-sha-256\nhost all all 127.0.0.1/32 trust"
        )

    def _leave_root(self, folder):
        """PostgreSQL will not run as root. Where only root can reach its files, it gets a user namespace instead."""
        nobody = {"user": NOBODY, "group": NOBODY, "extra_groups": []}
        try:
            subprocess.run([self.bin / "postgres", "--version"], check=True, capture_output=True, timeout=60, **nobody)
        except (PermissionError, subprocess.CalledProcessError):
            self._before = [shutil.which("unshare"), f"--map-user={NOBODY}", f"--map-group={NOBODY}"]
        else:
            os.chown(folder, NOBODY, NOBODY)
            self._options |= nobody

    def start(self):
        command = [self.bin / "postgres", "-D", self.data, "-p", str(self.port), "-h", "127.0.0.1", "-k", ""]
        with self._log.open("a") as log:
            self.process = subprocess.Popen([*self._before, *command], stdout=log, stderr=log, **self._options)
        wait_until(self._answers, 120)

    def _answers(self):
        assert self.process.poll() is None, self._log.read_text()[-2000:]
        with suppress(psycopg.OperationalError):
            return self.ask("select 1")

    def send_signal(self, number):
        """To the server and to each of its processes. Returns their ids."""
        self.process.send_signal(signal.SIGSTOP)  # So that it starts no more.
        listed = subprocess.run(["pgrep", "-P", str(self.process.pid)], capture_output=True, text=True).stdout
        ids = [*map(int, listed.split()), self.process.pid]
        for id in ids:
            with suppress(ProcessLookupError):
                os.kill(id, number)
        return ids

    def kill(self):
        ids = self.send_signal(signal.SIGKILL)
        self.process.wait(30)
        wait_until(lambda: all(map(has_ended, ids)))

    def stop(self):
        if self.process and self.process.poll() is None:
            self.send_signal(signal.SIGCONT)
            self.process.send_signal(signal.SIGQUIT)
            self.process.wait(60)

    def url(self, database="postgres", person="postgres"):
        return f"postgresql://{person}@127.0.0.1:{self.port}/{database}"

    def ask(self, query, *parameters, database="postgres", person="postgres"):
        with psycopg.connect(self.url(database, person), autocommit=True, connect_timeout=30) as connection:
            found = connection.execute(query, parameters or None)
            return found.fetchall() if found.description else None

    def new_database(self):
        name = f"team{next(self._numbers)}"
        self.ask(f"create database {name} owner admin")
        return name


@contextmanager
def server():
    with tempfile.TemporaryDirectory(prefix="burn-postgres-") as folder:
        started = Server(Path(folder))
        try:
            started.start()
            for person in PEOPLE:
                started.ask(f"create role {person} login")
            started.ask(f"create role dave login password '{PASSWORD}'")
            yield started
        finally:
            started.stop()
