"""git overwrites an ignored file without a word, if the commit that it checks out tracks that file."""

import pytest

from tests.undo.scene import SILENCE


@pytest.fixture(autouse=True)
def branch_that_tracks_an_ignored_file(scene):
    scene.sh("git checkout -qb other && echo theirs > my.log && git add -f my.log && git commit -qm log")
    scene.sh("git checkout -q feature/search && git checkout -q src")


@pytest.mark.parametrize(
    "command",
    [
        "git checkout other",
        "git checkout -",
        "cd src && git switch -c new other",
        "git merge --no-edit other",
        "git rebase other",
        "git cherry-pick other",
        "git reset --keep other",
    ],
)
def test_it_is_saved_and_comes_back(scene, command):
    scene.put("my.log", "mine\n")
    assert scene.run(command).said.startswith("burn saved my.log.")
    assert scene.text("my.log") == "theirs\n"
    scene.undo()
    assert scene.text("my.log") == "mine\n"


def test_before_a_pull_it_is_saved_in_silence(scene):
    scene.put("my.log", "mine\n")
    assert scene.run("git pull --ff-only . other") == SILENCE
    assert scene.text("my.log") == "theirs\n"
    scene.undo("my.log")
    assert scene.text("my.log") == "mine\n"


def test_nothing_is_saved_if_no_ignored_file_is_in_the_way(scene):
    for command in ("git checkout other", "git checkout nowhere", "git merge", "git checkout -b new"):
        assert scene.ask(command) == SILENCE
    scene.put("my.log", "mine\n")
    assert scene.ask("git checkout main") == SILENCE
    scene.put(".gitignore", "")  # Now git itself refuses.
    assert scene.ask("git checkout other") == SILENCE
    assert scene.store.entries() == []
