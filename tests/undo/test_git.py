"""burn's own runs of git leave no trace, and start nothing that a repository names."""

import os
import subprocess

import pytest

from tests.helpers import box_env, running, wait_until
from tests.undo.scene import SILENCE, snapshot

COMMAND = "git reset --hard main && git clean -fdx && git stash drop && git branch -D spike && rm -rf src vendor"


@pytest.fixture
def busy_scene(scene):
    scene.sh("git init -q ../lib && cd ../lib && echo 1 > a.c && git add . && git commit -qm lib")
    scene.put_all({".gitattributes": "*.md filter=spy diff=spy\n*.lfs filter=a=b\n", "src/model.lfs": "weights"})
    scene.sh("git submodule -q add ../lib vendor/lib && git add .gitattributes src/model.lfs && git commit -qm more")
    scene.sh("git branch spike $(git commit-tree -p HEAD -m spike 'HEAD^{tree}') && git stash -q && git stash apply -q")
    scene.sh("echo 2 > vendor/lib/a.c && git add src/app.ts && echo more >> src/app.ts")
    return scene


def test_no_configured_program_runs(busy_scene):
    scene = busy_scene
    spy = scene.put("../spy", f'#!/bin/sh\necho "$0 $*" >> {scene.home}/ran\ncat\n', 0o755)
    for hook in ("post-index-change", "reference-transaction", "post-checkout"):
        scene.put(f"../hooks/{hook}", spy.read_text(), 0o755)
    scene.put("git", spy.read_text(), 0o755)
    scene.put(".git/modules/vendor/lib/info/attributes", "* filter=inner\n")
    scene.sh("touch -t 202001010000 README.md src/model.lfs docs/guide.md")  # Now git must read them to compare.
    keys = "core.fsmonitor core.pager gpg.program diff.external diff.spy.textconv hook.spy.command filter.spy.clean"
    keys += " filter.spy.smudge filter.a=b.process filter.a=b.smudge"
    settings = [f"{key} {spy}" for key in keys.split()] + [
        f"core.hooksPath {scene.home}/hooks",
        "filter.spy.required true",
    ]
    settings += ["log.showSignature true", "hook.spy.event reference-transaction"]
    scene.env = {"PATH": f".:{os.environ['PATH']}"}
    plain_config = scene.text(".git/config")
    scene.sh(" && ".join(f"git config {each}" for each in settings))
    scene.sh(f"git config -f .git/modules/vendor/lib/config filter.inner.clean {spy}")
    spying_config = scene.text(".git/config")

    assert scene.ask(COMMAND).said.startswith("burn saved")
    scene.prompt()
    scene.put(".git/config", plain_config)
    scene.sh("git stash drop -q && git branch -qD spike && git reset -q && rm -rf src docs && rm -f ../ran-not")
    scene.put(".git/config", spying_config)
    scene.undo(scene.saves()[1]["id"], "--diff")
    output = scene.undo(scene.saves()[1]["id"]).output
    assert not (scene.home / "ran").exists(), scene.text("../ran")
    assert "stash" in output and "branch spike" in output and "from git" in output
    with running(["git", "status"], cwd=scene.top, env=box_env(), stdin=subprocess.DEVNULL):
        wait_until((scene.home / "ran").exists)  # Plain git does start the spy.


def test_a_committed_file_that_needs_a_filter_is_left_to_git(scene):
    scene.sh("git config filter.upper.clean 'tr a-z A-Z' && git config filter.upper.smudge 'tr A-Z a-z'")
    scene.put_all({".gitattributes": "*.lfs filter=upper\n", "docs/a.lfs": "weights"})
    scene.sh("touch -t 202001010000 docs/a.lfs && git add .gitattributes docs/a.lfs && git commit -qm filtered")
    scene.run("rm -rf docs")
    assert "git restore -- docs/a.lfs" in scene.undo().output
    assert sorted(os.listdir(scene.top / "docs")) == ["draft.md", "guide.md"]


def test_saving_changes_nothing_else_and_needs_none_of_gits_locks(busy_scene):
    scene = busy_scene
    scene.sh("touch README.md .git/index.lock .git/HEAD.lock .git/packed-refs.lock")
    before = snapshot(scene.top, skipped=["burn-saves"])
    assert scene.ask(COMMAND).said.startswith("burn saved")
    scene.prompt()
    assert snapshot(scene.top, skipped=["burn-saves"]) == before
    (scene.top / ".git/index.lock").unlink()
    index = (scene.top / ".git/index").stat()
    scene.ask(COMMAND)
    assert (scene.top / ".git/index").stat().st_mtime_ns == index.st_mtime_ns


def test_the_hooks_git_variables_do_not_mislead(scene):
    scene.sh("git init -q ../other")
    other = scene.home / "other"
    scene.env = {
        "GIT_DIR": f"{other}/.git",
        "GIT_WORK_TREE": str(other),
        "GIT_INDEX_FILE": f"{other}/index",
        "GIT_LITERAL_PATHSPECS": "1",
        "GIT_CONFIG_PARAMETERS": "broken",
        "GIT_TRACE": f"{other}/trace",
    }
    assert scene.ask("rm README.md") == SILENCE
    assert scene.ask("rm -rf src").said.startswith("burn saved src/app.ts.")
    assert os.listdir(other) == [".git"]


def test_settings_that_hide_files_from_git_status_hide_none_from_burn(scene):
    scene.sh("git config status.showUntrackedFiles no && git config color.ui always && git config core.quotePath off")
    scene.put("docs/é\t.md")
    assert scene.ask("git clean -fd").said.startswith("burn saved docs/draft.md and 1 more file.")
