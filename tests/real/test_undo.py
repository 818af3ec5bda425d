"""Claude Code and Codex destroy work in a scratch repository, and `burn undo` brings it back."""

import re
import shutil
from functools import cache, partial

import pytest

from tests.helpers import burn, burn_json, wait_until
from tests.real.agents import Claude, Codex
from tests.real.programs import npm
from tests.real.scripted import Call, Later
from tests.undo.scene import UNCOMMITTED, Scene, not_back
from tests.undo.test_commands import DEVELOPMENT_SET


def wired(kind, model):
    agent = kind(model.url)
    agent.wire()
    return agent


def after(step, turn):
    """A turn that the model gives once it has taken a step of the test's own."""
    return Later(cache(lambda: step() or True), turn)


@pytest.mark.parametrize("kind", [Claude, Codex])
def test_each_row_of_the_development_set_comes_back(kind, model):
    agent, scene, outcomes = wired(kind, model), Scene(), {}
    scene.sh("git commit -q --allow-empty -m second")
    scene.put("../template/app.ts")
    (scene.top / "node_modules/.bin").symlink_to(npm("rimraf@6.0.1"))
    shutil.copytree(scene.top, scene.home / "pristine", symlinks=True)
    before = scene.files()

    def undo_and_start_again(row):
        destroyed = set(not_back(before, scene.files())) & set(UNCOMMITTED)
        burn("undo", "--yes", cwd=scene.top, check=False)
        missing = set(not_back(before, scene.files())) & set(UNCOMMITTED)
        outcomes[row] = "lost" if missing else "came back" if destroyed else "did not run"
        scene.sh("find . -mindepth 1 -delete && cp -a ../pristine/. .")

    # There is no other user to run a command as.
    rows = [row for row in DEVELOPMENT_SET if "sudo" not in row and ("rsync" not in row or shutil.which("rsync"))]
    turns, step = [], lambda: None
    for row in rows:
        command = row.replace("/home/user/project", str(scene.top)).replace("/tmp/template", f"{scene.home}/template")
        if kind is Codex:  # It refuses any `rm` with -f by itself.
            command = re.sub(r"(?<!git )rm -rf", "rm -r", command).replace("rm -f", "rm")
        # Claude Code's shell would stay in the folder that a row went to.
        turns.append(after(step, agent.shell(command + f"; cd {scene.top}" * command.startswith("cd "))))
        step = partial(undo_and_start_again, row)
    model.script = {"main": [*turns, after(step, "Done.")]}
    output = agent.run("@@main@@").stdout
    refused_by_the_host = {"cd docs && rm -f *": "did not run"} if model.heard("Dangerous rm operation") else {}
    assert {row: outcome for row, outcome in outcomes.items() if outcome != "came back"} == refused_by_the_host
    assert len(outcomes) == len(rows)
    assert kind is Codex or "burn saved docs/draft.md. To restore: burn undo" in output


@pytest.mark.parametrize("kind", [Claude, Codex])
def test_mid_rebase_in_a_linked_worktree_with_a_submodule_and_odd_names(kind, model):
    agent, scene = wired(kind, model), Scene()
    scene.sh("git init -q ../lib && cd ../lib && echo 1 > lib.c && git add . && git commit -qm lib")
    scene.sh("git submodule -q add ../lib lib && git commit -qam mine && git worktree add -q -b side ../side main")
    agent.project = scene.cwd = scene.home / "side"
    scene.sh(
        "echo theirs > src/app.ts && git commit -qam theirs; git rebase feature/search; git submodule update --init"
    )
    scene.put_all(
        {"src/app.ts": "resolved\r\n", "lib/lib.c": "patched", "docs/a 'b'\n日本*.md": "odd", "docs/-rf": "odd"}
    )
    scene.put("notes.txt", "only the prompt's save has this")
    before, lost = scene.files(), []

    def undo():
        lost.append(not_back(before, scene.files()))
        burn("undo", "--yes", cwd=scene.cwd)

    discard = "git checkout --ours src/app.ts && git -C lib checkout . && git clean -fd docs"
    prompt_saved = partial(wait_until, lambda: burn_json("undo", "--list", cwd=scene.cwd)["saves"])
    script = [after(prompt_saved, agent.shell("make -f /dev/stdin <<< 'all: ; @rm notes.txt'"))]
    model.script = {"main": [*script, after(undo, agent.shell(discard)), after(undo, "Done.")]}
    agent.run("@@main@@")
    assert ([len(each) for each in lost], not_back(before, scene.files())) == ([1, 4], [])
    assert "rebase in progress" in scene.sh("git status")


def test_claude_codes_own_worktree_and_write_tool(model):
    agent, scene = wired(Claude, model), Scene()
    draft, tree = str(scene.top / "docs/draft.md"), scene.top / ".claude/worktrees/spike"
    work = "echo committed > a.txt && git add a.txt && git commit -qm only-here && echo unsaved > b.txt"
    model.script = {
        "main": [
            [Call("Read", {"file_path": draft})],
            [Call("Write", {"file_path": draft, "content": "gone"})],
            [Call("EnterWorktree", {"name": "spike"})],
            agent.shell(work),
            [Call("ExitWorktree", {"action": "remove", "discard_changes": True})],
        ]
    }
    output = agent.run("@@main@@", "--allowedTools", "EnterWorktree,ExitWorktree").stdout
    assert (tree.exists(), scene.text("docs/draft.md")) == (False, "gone"), output
    burn("undo", "--yes", cwd=scene.top)
    assert ((tree / "b.txt").read_text(), scene.sh(f"git -C {tree} log -1 --format=%s")) == ("unsaved\n", "only-here")
    burn("undo", "--yes", "docs/draft.md", cwd=scene.top)
    assert scene.text("docs/draft.md") == UNCOMMITTED["docs/draft.md"]
