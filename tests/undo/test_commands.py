"""Commands that really run in a scratch repository: what they destroy comes back, and the rest pass in silence."""

import json
import shutil
from pathlib import Path

import pytest

from tests.helpers import CAPTURES
from tests.undo.scene import SILENCE, UNCOMMITTED, not_back

pytestmark = pytest.mark.slow

DEVELOPMENT_SET = [json.loads(line)["command"] for line in (CAPTURES / "undo-dev.jsonl").read_text().splitlines()]
SECTIONS = [part.splitlines() for part in Path(__file__).with_name("commands.txt").read_text().split("\n## ")[1:]]
OWN = {heading: [line.replace("⏎", "\n") for line in lines if line] for heading, *lines in SECTIONS}


def in_scene(scene, command):
    """The command with its paths in the scratch home."""
    for program in ("rsync", "node", "perl", "patch", "npm"):
        if f"{program} " in command and not shutil.which(program):
            pytest.skip(f"{program} is not installed")
    scene.put("../template/app.ts", "template\n")
    return command.replace("/home/user/project", str(scene.top)).replace("/tmp/template", str(scene.home / "template"))


@pytest.mark.parametrize("command", DEVELOPMENT_SET + OWN["saved"])
def test_the_work_comes_back_byte_for_byte(scene, command):
    scene.sh("git commit -q --allow-empty -m second")
    command, before = in_scene(scene, command), scene.files()
    reply = scene.ask(command)
    assert (reply.verdict, reply.said.startswith("burn saved "), len(reply.said) <= 80) == ("allow", True, True), reply
    # There is no other user here, and tests/real has rimraf itself.
    scene.sh(command.removeprefix("sudo -u user ").replace("npx rimraf", "rm -rf"), check=False)
    assert set(not_back(before, scene.files())) & set(UNCOMMITTED), "the command destroyed nothing"
    deleted = before.keys() - scene.files().keys()
    scene.undo()
    # A committed file comes back too if it was deleted, but not if it was moved or overwritten.
    expected = set(UNCOMMITTED) | (set() if "mv " in command or ".replace(" in command else deleted)
    assert set(not_back(before, scene.files())) & expected == set()


@pytest.mark.parametrize("command", OWN["silent"])
def test_what_loses_nothing_passes_in_silence(scene, command):
    assert scene.ask(in_scene(scene, command)) == SILENCE
    assert [entry for entry in scene.store.entries() if entry.kind != "quiet"] == []
