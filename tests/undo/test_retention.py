import os
import shutil

import pytest

from burnguard.gateway import upkeep
from burnguard.undo import registry, retention
from tests.undo.scene import Scene

DAY = 86_400


def kinds(scene):
    return [entry.kind for entry in reversed(scene.store.entries())]


def save_of(scene, size, name="blob"):
    scene.put(name, os.urandom(size))
    return scene.run(f"rm {name}").id


def ids(scene):
    return [entry.id for entry in reversed(scene.store.entries())]


def on_disk(*scenes):
    return sum(
        os.path.getsize(f"{folder}/{name}")
        for s in scenes
        for folder, _, names in os.walk(s.store.path)
        for name in names
    )


@pytest.mark.parametrize("occasion", ["a save", "a prompt", "burn undo", "upkeep"])
def test_saves_go_after_30_days_even_from_a_repository_that_is_no_longer_used(scene, occasion):
    unused = Scene("unused")
    unused.run("rm docs/draft.md")
    tidy = {
        "a save": lambda: scene.ask("rm docs/draft.md"),
        "a prompt": scene.prompt,
        "burn undo": scene.saves,
        "upkeep": lambda: upkeep.tidy(scene.gateway),
    }[occasion]
    scene.clock.wait(29 * DAY)
    tidy()
    assert kinds(unused) == ["command"]
    scene.clock.wait(1.1 * DAY)
    tidy()
    assert (kinds(unused), unused.store.chunk_sizes()) == ([], {})
    assert str(unused.top / ".git") not in [known.repository for known in registry.known(scene.state)]


def test_a_chunk_stays_while_a_younger_save_needs_it(scene):
    scene.ask("rm docs/draft.md")
    scene.clock.wait(20 * DAY)
    scene.run("git clean -fx docs/draft.md .env")
    scene.clock.wait(20 * DAY)
    scene.undo()
    assert (kinds(scene), "only copy" in scene.text("docs/draft.md")) == (["command"], True)


def test_in_a_full_repository_the_saves_of_prompts_go_first_and_then_the_oldest(scene, monkeypatch):
    monkeypatch.setattr(retention, "MAX_REPOSITORY_BYTES", 1_000_000)
    first = save_of(scene, 300_000)
    scene.put("notes", os.urandom(300_000))
    scene.prompt()
    second = save_of(scene, 300_000)
    assert kinds(scene) == ["command", "prompt", "command"]
    third = save_of(scene, 300_000)
    assert ids(scene) == [first, second, third]
    scene.prompt()  # It does not fit, and takes no other's place.
    assert ids(scene) == [first, second, third]
    fourth = save_of(scene, 300_000)
    assert (ids(scene), on_disk(scene) <= 1_000_000) == ([second, third, fourth], True)


def test_the_machine_has_a_limit_too(scene, monkeypatch):
    monkeypatch.setattr(retention, "MAX_MACHINE_BYTES", 1_000_000)
    unused, deleted = Scene("unused"), Scene("deleted")
    _, kept, _ = save_of(unused, 300_000), save_of(unused, 300_000), save_of(deleted, 300_000)
    shutil.rmtree(deleted.top)
    scene.clock.wait(60)
    first = save_of(scene, 300_000)
    assert len(ids(unused)) == 2
    second = save_of(scene, 300_000)
    assert (ids(unused), ids(scene), on_disk(scene, unused) <= 1_000_000) == ([kept], [first, second], True)


def test_prompts_that_find_the_same_work_share_one_save(scene):
    for _ in range(3):
        scene.prompt()
        scene.clock.wait(20 * DAY)
    assert kinds(scene) == ["prompt"]


def test_the_order_of_saves_does_not_depend_on_the_clock(scene):
    scene.run("rm .env", approved=True)
    scene.clock.wait(-DAY)
    scene.run("rm docs/draft.md")
    scene.undo()
    assert ((scene.top / "docs/draft.md").exists(), (scene.top / ".env").exists()) == (True, False)
