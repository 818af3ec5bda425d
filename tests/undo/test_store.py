"""The store keeps its secrets, notices damage, and survives parallel hooks and kills."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from burnguard import hook_scripts
from burnguard.undo.store import CHUNK_BYTES
from tests import hooking
from tests.helpers import box_env, burn, wait_until
from tests.undo.scene import Scene, not_back


def stored_files(scene):
    return [path for path in Path(scene.store.path).rglob("*") if path.is_file()]


def start_hook(scene, command, **env):
    given = scene.put(f"../payloads/{os.urandom(4).hex()}", hooking.shell("claude", command, cwd=str(scene.top)))
    with given.open("rb") as stdin:
        return subprocess.Popen(hook_scripts.argv("claude"), stdin=stdin, stdout=subprocess.PIPE, env=box_env(**env))


def test_no_content_name_or_path_is_in_the_clear(scene):
    scene.sh("git branch hush-branch $(git commit-tree -p HEAD -m hush-message 'HEAD^{tree}')")
    scene.write("hush-name.txt", "hush-content")
    scene.run("rm -rf docs hush-name.txt; git clean -fdX; git branch -D hush-branch")
    scene.prompt()
    files = [*stored_files(scene), *(path for path in scene.state.rglob("*") if path.is_file())]
    everything = b"".join(bytes(path.relative_to(scene.home)) + path.read_bytes() for path in files)
    assert [
        word for word in (b"hush", b"draft.md", b"only copy", b"very-private", b".env", b"PACK") if word in everything
    ] == []
    assert {path.stat().st_mode & 0o777 for path in stored_files(scene)} == {0o600}


def test_each_content_is_stored_once(scene):
    content = os.urandom(CHUNK_BYTES + 10)
    scene.put_all({"data/a": content, "data/b": content})
    scene.ask("rm -rf data")
    scene.put("data/c", content + b"more")
    scene.run("rm -rf data")
    assert len(scene.store.chunk_sizes()) == 3
    scene.undo()
    assert (scene.top / "data/c").read_bytes() == content + b"more"


@pytest.mark.parametrize("folder", ["saves", "chunks"])
@pytest.mark.parametrize("harm", ["flip", "cut", "swap"])
def test_a_damaged_save_is_reported_and_none_of_it_is_restored(scene, folder, harm):
    scene.run("rm .env", approved=True)
    scene.run("rm -rf docs src")
    store, after = scene.store, scene.files()
    newest, older = store.entries()
    if folder == "saves":
        victim, other = Path(store.save_path(newest)), Path(store.save_path(older))
    else:
        victim, other = (Path(store.chunk_path(name)) for name in store.envelope(newest).chunks)
    data = victim.read_bytes()
    victim.write_bytes(
        {"flip": data[:-5] + bytes([data[-5] ^ 1]) + data[-4:], "cut": data[:9], "swap": other.read_bytes()}[harm]
    )
    ran = scene.undo(check=False)
    assert (ran.code, f"save {newest.id} cannot be read: it is damaged" in ran.output, scene.files()) == (
        1,
        True,
        after,
    )
    assert os.listdir(store.drafts) == []
    scene.undo(older.id)
    assert "KEY=" in scene.text(".env")


def test_a_damaged_chunk_is_not_built_on(scene):
    scene.ask("rm docs/draft.md")
    Path(scene.store.chunk_path(*scene.store.chunk_sizes())).write_bytes(b"")
    scene.run("rm docs/draft.md")
    scene.undo()
    assert "only copy" in scene.text("docs/draft.md")


def test_a_save_made_with_another_key_is_reported(scene):
    scene.run("rm docs/draft.md")
    (scene.state / "secret.key").unlink()
    assert "made with another key" in scene.undo(check=False).output
    assert "another key" in scene.saves()[0]["error"]
    assert scene.undo("--forget", "all").output == "Erased 1 save.\n"


def test_saves_move_with_the_repository(scene):
    before = scene.files()
    scene.run("rm -rf docs")
    moved = Scene("elsewhere/deeper/moved", fill=False)
    scene.top.rename(moved.top)
    moved.undo()
    assert (not_back(before, moved.files()), scene.top.exists()) == ([], False)


def test_a_link_in_place_of_the_store_is_not_followed(scene):
    (scene.home / "planted").mkdir()
    Path(scene.store.path).symlink_to(scene.home / "planted")
    assert "is a link" in scene.ask("rm docs/draft.md").said
    assert os.listdir(scene.home / "planted") == []


@pytest.mark.exclusive
@pytest.mark.parametrize("no_worker", ["0", "1"])
def test_parallel_hooks_each_get_their_save(scene, no_worker):
    scene.put_all({f"notes/{number}": f"note {number}" for number in range(12)} | {"shared": "the same"})
    before = scene.files()
    hooks = [start_hook(scene, f"rm shared notes/{number}", BURN_NO_WORKER=no_worker) for number in range(12)]
    assert [reply for hook in hooks if b"burn saved" not in (reply := hook.communicate()[0])] == []
    scene.sh("rm -r shared notes")
    assert sorted(entry.number for entry in scene.store.entries()) == list(range(1, 13))
    scene.clock.now = scene.store.entries()[0].at
    for entry in scene.store.entries():
        scene.undo(entry.id)
    assert not_back(before, scene.files()) == []


@pytest.mark.slow
def test_what_a_killed_hook_leaves_is_cleared_away(scene):
    first = start_hook(scene, "rm docs/draft.md", BURN_NO_WORKER="1")
    assert b"burn saved" in first.communicate()[0]
    kept = sorted(stored_files(scene))
    for number in range(40):
        scene.put(f"data/{number}", os.urandom(3_000_000))
    with start_hook(scene, "rm -rf data", BURN_NO_WORKER="1") as hook:
        wait_until(lambda: len(scene.store.chunk_sizes()) > 2)
        hook.send_signal(signal.SIGKILL)
    assert len(stored_files(scene)) > len(kept)
    # Nobody has to come back to this repository for that.
    burn("undo", "--list", cwd=Scene("other").top)
    assert sorted(stored_files(scene)) == kept
    (scene.top / "docs/draft.md").unlink()
    burn("undo", "--yes", cwd=scene.top)
    assert "only copy" in scene.text("docs/draft.md")


def test_a_save_is_on_the_disk_before_the_command_may_run(scene, monkeypatch):
    scene.prompt()  # The command's save shares these chunks.
    synced = set()
    monkeypatch.setattr(os, "fsync", lambda fd: synced.add(os.fstat(fd).st_ino))
    monkeypatch.setattr("burnguard.undo.save._SYNC_SECONDS", 60)
    scene.ask("rm -rf src docs")
    store = scene.store
    entry = store.entries()[0]
    paths = [store.save_path(entry), *map(store.chunk_path, store.read(entry).chunks())]
    assert len(paths) == 3 and {os.stat(path).st_ino for path in (*paths, *map(os.path.dirname, paths))} <= synced
