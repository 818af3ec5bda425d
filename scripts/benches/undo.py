"""Saves in a repository of 20,000 files, beside `git status`."""

import itertools
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from burnguard import hook_scripts
from burnguard.hook import worker
from burnguard.undo.folder import SaveFolder
from scripts.benches.measure import Row, medians, process
from tests import hooking
from tests.helpers import BIN, box_env, wait_until
from tests.undo.scene import Scene

_numbers = itertools.count()


def run() -> Iterator[Row]:
    scene = Scene(fill=False)
    scene.put_all({f"src/m{n // 1000}/p{n // 50}/file{n}.ts": f"export const x = {n};\n" * 20 for n in range(20_000)})
    scene.put(".gitignore", "data/\n")
    # git reads a file again for as long as it is no older than the index.
    scene.sh("find . -type f -exec touch -d '1 hour ago' {} + && git init -q && git add -A && git commit -qm start")
    try:
        yield from _ten_files(scene)
        yield from _prompt(scene)
        yield from _at_the_limits(scene)
    finally:
        worker.stop(scene.state)


def _hook(scene: Scene, command: str, *, saves: bool) -> Callable[[], object]:
    def call() -> None:
        given = hooking.shell("claude", f"{command} # {next(_numbers)}", cwd=str(scene.top))
        reply = hooking.run_hook("claude", given)
        assert b"burn saved" in reply if saves else not reply, reply

    return call


def _change_ten_files(scene: Scene) -> None:
    """New content each time, so that no save finds it stored already."""
    scene.put_all({f"src/m0/p0/file{n}.ts": f"// {next(_numbers)}\n" * 200 for n in range(10)})


def _ten_files(scene: Scene) -> Iterator[Row]:
    commands = ("git reset --hard", "git checkout .", "rm -rf src/m0/p0", "git add -A && git reset --hard")
    jobs = [job for each in commands for job in (lambda: _change_ten_files(scene), _hook(scene, each, saves=True))]
    bare, status, plain, new_file, *times = medians(
        process(sys.executable, "-I", "-S", "-c", "pass"),
        process("git", "-C", scene.top, "--no-optional-locks", "status", "--porcelain", "-z", "-uall"),
        _hook(scene, "git status && npm test", saves=False),
        _hook(scene, "echo text > new.txt && rm -f nothing", saves=False),
        *jobs,
    )
    yield Row("A hook whose call has nothing at stake", new_file, "ms", "bare Python", bare, at_most=1.4)
    for command, took in zip(commands, times[1::2], strict=True):
        yield Row(f"A save of ten files before `{command}`", took - plain, "ms", "`git status`", status, at_most=1.5)
    yield Row("The whole hook for the first of these", times[1], "ms", "`git status`", status)


def _prompt(scene: Scene) -> Iterator[Row]:
    folder, times = SaveFolder(str(scene.top / ".git"), scene.state), {}
    for cwd in [scene.top, scene.home] * 15:
        _change_ten_files(scene)
        given, saves = hooking.payload("claude", "UserPromptSubmit", cwd=str(cwd), prompt="go"), len(folder.entries())
        times.setdefault(cwd, []).extend(medians(process(*hook_scripts.argv("claude"), stdin=given), rounds=1))
        wait_until(lambda cwd=cwd, saves=saves: cwd != scene.top or len(folder.entries()) > saves)
    inside, outside = (sorted(each)[len(each) // 2] for each in times.values())
    yield Row("A prompt that starts a save", inside, "ms", "one outside a project", outside, at_most=1.5)


def _at_the_limits(scene: Scene) -> Iterator[Row]:
    for what, count, size in (("19,000 small files", 19_000, 500), ("240 MB", 24, 10_000_000)):
        scene.put_all({f"data/{n // 100}/{n}": os.urandom(size) for n in range(count)})
        given, began = hooking.shell("claude", "rm -rf data", cwd=str(scene.top)), time.perf_counter()
        was_saved = b"burn saved" in hooking.run_hook("claude", given)
        yield Row(
            f"A hook that {'saves' if was_saved else 'gives up on'} {what}", time.perf_counter() - began, "s", at_most=5
        )
        scene.sh("rm -rf data")
        if was_saved:
            began = time.perf_counter()
            subprocess.run(
                [BIN / "burn", "undo", "--yes"], cwd=scene.top, env=box_env(), check=True, capture_output=True
            )
            yield Row("`burn undo` of that", time.perf_counter() - began, "s")
            assert sum(path.is_file() for path in Path(scene.top, "data").rglob("*")) == count
            scene.sh("rm -rf data")
