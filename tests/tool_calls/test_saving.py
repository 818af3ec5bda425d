"""When a call is saved for, asked about or left alone, and who is told."""

import json
import os
import shutil
import time
from pathlib import Path

import pytest
from click.testing import CliRunner

from burnguard import events as e
from burnguard import git
from burnguard.commands import check
from burnguard.hook import worker
from burnguard.reports.audit import Audit
from burnguard.store.lock import locked
from burnguard.tool_calls import prompt_save, saving
from burnguard.undo import loss
from burnguard.undo.store import Store
from tests import hooking
from tests.helpers import burn, wait_until, write_policy
from tests.tool_calls import test_doors as doors
from tests.undo.scene import SILENCE, UNCOMMITTED, Scene


@pytest.fixture
def scene():
    return Scene()


def kinds(scene):
    return [entry.kind for entry in reversed(scene.store.entries())]


def audit(scene, *decisions):
    return list(Audit(scene.gateway.journal).rows(decisions))


@pytest.mark.parametrize(
    "door", [door for door in doors.DOORS if door is not doors.burn_check], ids=lambda d: d.__name__
)
def test_every_door_saves(scene, door, monkeypatch):
    monkeypatch.chdir(scene.top)
    overwrite = doors.mcp_tool("write_file", path=str(scene.top / "src/app.ts"), content="")
    assert door(overwrite if door is doors.mcp_proxy else doors.shell("git reset --hard")) == doors.PASS
    (save,) = map(scene.store.read, scene.store.entries())
    assert (kinds(scene), [file.path for file in save.checkouts[0].files]) == (["command"], [b"src/app.ts"])


def test_the_python_api_passes_the_line_on(scene, monkeypatch, caplog):
    monkeypatch.chdir(scene.top)
    doors.check_intent(doors.shell("rm docs/draft.md"))
    doors.tool_loop(doors.shell("rm src/app.ts"))
    assert [message.partition(". To")[0] for message in caplog.messages] == [
        "burn saved docs/draft.md",
        "burn saved src/app.ts",
    ]


def test_check_says_what_would_be_saved_and_saves_nothing(scene, monkeypatch):
    monkeypatch.chdir(scene.top)
    text, data = (
        CliRunner().invoke(check.command, ["--command", "git reset --hard; rm -r docs", *more])
        for more in ([], ["--json"])
    )
    assert (text.exit_code, "It would first save docs/draft.md, src/app.ts." in text.output) == (0, True)
    assert json.loads(data.output)["saves"] == [
        {"project": str(scene.top), "files": ["docs/draft.md", "src/app.ts"], "commits": 0, "stashes": 0}
    ]
    assert not os.path.exists(scene.store.path)


def test_a_call_with_nothing_at_stake_does_not_ask_git(scene, monkeypatch):
    monkeypatch.setattr(saving, "survey", lambda *args, **options: pytest.fail("git was asked"))
    for command in ("git status && npm test > /dev/null", "echo 1 > new.txt", "rm -f nothing", "git commit -am x"):
        assert scene.ask(command) == SILENCE
    edit = {"file_path": "src/app.ts", "old_string": "2", "new_string": "3"}
    assert scene.hook("Edit", edit) == scene.write("new.ts", "new") == SILENCE


class TestWrites:
    def test_a_write_over_unsaved_work(self, scene):
        assert scene.write("src/app.ts", "new").said.startswith("burn saved src/app.ts.")
        assert "before Write" in scene.undo().output
        assert scene.text("src/app.ts") == UNCOMMITTED["src/app.ts"]

    def test_one_that_keeps_all_the_text_loses_nothing(self, scene):
        assert (scene.write("docs/draft.md", UNCOMMITTED["docs/draft.md"] + "More.\n"), kinds(scene)) == (SILENCE, [])

    def test_a_write_through_a_link_saves_its_target(self, scene):
        (scene.top / "link.md").symlink_to("docs/draft.md")
        assert scene.write("link.md", "new").said.startswith("burn saved docs/draft.md.")

    def test_a_session_rewrites_its_own_files_in_silence_and_that_hides_no_earlier_save(self, scene):
        scene.run("rm docs/draft.md")
        assert scene.write("new.ts", "one") == scene.write("new.ts", "two") == scene.run("echo 3 > new.ts") == SILENCE
        assert scene.run("date +%N > out.log") == scene.run("date +%N > out.log") == SILENCE
        scene.hook("Edit", {"file_path": "new.ts", "old_string": "3", "new_string": "4"})
        scene.put("new.ts", "4\n")
        assert scene.write("new.ts", "five") == SILENCE
        assert "docs/draft.md" in scene.undo().output
        scene.undo("new.ts")
        assert scene.text("new.ts") == "4\n"

    def test_a_file_is_no_longer_its_own_once_someone_else_has_changed_it(self, scene):
        scene.write("new.ts", "one")
        assert scene.write("new.ts", "two", session="another").said.startswith("burn saved new.ts.")
        scene.put("new.ts", "the person's edit")
        assert scene.write("new.ts", "three").said.startswith("burn saved new.ts.")

    def test_a_patch_that_deletes_a_file(self, scene):
        patch = (
            "*** Begin Patch\n*** Delete File: docs/draft.md\n*** Update File: src/app.ts\n@@\n-a\n+b\n*** End Patch"
        )
        sent = hooking.payload(
            "codex", "PreToolUse", cwd=str(scene.top), tool_name="apply_patch", tool_input={"command": patch}
        )
        assert b"burn saved docs/draft.md. " in hooking.Hooks("codex", scene.state).send(sent)


class TestRefusals:
    def test_nothing_is_saved_for_a_call_that_a_guard_denies(self, scene):
        assert scene.ask("rm -rf docs && git push --force", can_ask=False).verdict == "deny"
        assert not os.path.exists(scene.store.path)

    def test_nor_for_one_that_a_limit_refuses(self, scene):
        write_policy(scene.state, budget={"sessionTokens": 10})
        scene.gateway.record(e.Usage(session="s", host="claude", id="u", tokens=e.Tokens(input=100)))
        assert scene.ask("rm -rf docs").verdict == "deny"
        assert (kinds(scene), scene.store.chunk_sizes(), audit(scene)) == ([], {}, [])

    def test_but_it_is_once_a_person_has_lifted_the_denial(self, scene):
        until = scene.clock() + e.HOUR
        scene.gateway.record(e.Override(how="for", limits=("git.hook.bypass",), until=until))
        assert "burn saved docs/draft.md." in scene.ask("rm -rf docs && git commit --no-verify").said

    def test_and_for_a_call_that_is_asked_about(self, scene):
        reply = scene.ask("rm -rf docs tsconfig.json")
        assert (reply.verdict, "burn saved docs/draft.md." in reply.said) == ("ask", True)


class TestFailures:
    @pytest.fixture(params=["an unwritable store", "a damaged key", "a damaged index"])
    def broken(self, scene, request):
        scene.ask("ls")
        name = {"an unwritable store": ".git/burn-saves", "a damaged key": "../.burn/secret.key"}
        scene.put(name.get(request.param, ".git/index"), "garbage")

    def test_a_discard_by_git_is_asked_about(self, scene, broken):
        reply = scene.ask("git reset --hard")
        assert (reply.verdict, "git.discard" in reply.said, "could not save" in reply.said) == ("ask", True, True)
        assert scene.ask("git reset --hard", can_ask=False).verdict == "deny"

    def test_the_rest_passes_with_a_notice(self, scene, broken):
        reply = scene.ask("rm -rf docs")
        assert (reply.verdict, reply.said.startswith("burn could not save ")) == ("allow", True)

    def test_what_loses_nothing_needs_no_store(self, scene):
        scene.put(".git/burn-saves", "garbage")
        assert scene.ask("git checkout README.md") == SILENCE

    @pytest.mark.slow
    @pytest.mark.parametrize("hold_up", ["git hangs", "the store is locked"])
    def test_what_takes_too_long_is_asked_about_in_time(self, scene, hold_up, monkeypatch):
        monkeypatch.setattr(saving, "SECONDS", 0.6)
        if hold_up == "git hangs":
            scene.env = {
                "PATH": str(scene.put("../bin/git", f"#!/bin/sh\nexec {shutil.which('sleep')} 60\n", 0o755).parent)
            }
        began = time.monotonic()
        with locked(Path(scene.store.path, "lock")):
            reply = scene.ask("rm -rf docs")
        assert (reply.verdict, "no time to save it" in reply.said, time.monotonic() - began < 30) == ("ask", True, True)
        assert "burn saved" not in reply.said

    def test_when_the_time_runs_out_midway_what_was_saved_is_kept(self, scene, monkeypatch):
        def put(store, data, real=Store.put):
            monkeypatch.setattr(git.time, "monotonic", lambda: float("inf"))
            return real(store, data)

        monkeypatch.setattr(Store, "put", put)
        reply = scene.ask("rm docs/draft.md src/app.ts")
        assert "destroy docs/draft.md (no time to save it)" in reply.said and "burn saved src/app.ts." in reply.said


class TestPolicy:
    def test_shadow_mode_saves_and_never_asks(self, scene):
        write_policy(scene.state, guards={"mode": "shadow"})
        os.truncate(scene.put("docs/video.mp4"), loss.MAX_BYTES + 1)
        reply = scene.ask("git clean -fd")
        assert (reply.verdict, "burn saved docs/draft.md." in reply.said, "video.mp4" in reply.said) == (
            "allow",
            True,
            True,
        )

    def test_with_undo_off_any_real_loss_is_asked_about(self, scene):
        write_policy(scene.state, guards={"undo": False})
        lossy = ("rm -rf docs", "git checkout .", "echo > src/app.ts", "git stash && git stash drop")
        assert {scene.ask(command).verdict for command in lossy} == {"ask"}
        assert scene.ask("git checkout README.md") == scene.ask("rm -rf dist tests") == SILENCE
        assert scene.write("new.ts", "one") == scene.write("new.ts", "two") == SILENCE
        assert not os.path.exists(scene.store.path)

    def test_with_the_guards_off_nothing_happens(self, scene):
        write_policy(scene.state, guards={"mode": "off"})
        assert (scene.ask("git reset --hard"), os.path.exists(scene.store.path)) == (SILENCE, False)

    def test_a_repository_cannot_switch_saving_off(self, scene):
        scene.put("burn-policy.json", '{"guards": {"undo": false}}')
        assert "burn saved docs/draft.md." in scene.ask("rm -rf docs").said


def test_the_journal_has_each_save_without_its_content(scene):
    id = scene.run("git reset --hard").id
    scene.prompt()
    (row,) = audit(scene)
    assert (row.decision, row.subject, row.id, row.session) == ("saved", "git reset", id, "s")
    assert (row.save.files, row.save.size) == (1, len(UNCOMMITTED["src/app.ts"]))
    assert [row.save.cause for row in audit(scene, "saved")] == ["command", "prompt"]


def test_a_day_of_rebasing_and_cleaning_up_meets_no_interruption(scene):
    scene.sh("git clone -q --bare . ../origin.git && git remote add origin ../origin.git && git branch old-idea")
    scene.sh(
        "git clone -q -b main ../origin.git ../peer && cd ../peer && echo peer > src/app.ts && git commit -qam peer"
    )
    scene.sh("git -C ../peer push -q")
    day = [
        "git fetch origin && git stash push -u -m 'before rebase'",
        "git stash apply && git add -A && git commit -qm 'Add search'",
        "git stash drop",
        "git rebase origin/main",
        "git checkout --theirs src/app.ts && git add src/app.ts && git rebase --continue",
        "echo 'console.log(1)' >> src/util.ts && git checkout -- src/util.ts",
        "echo try > tmp.txt && git add tmp.txt && git commit -qm try && git reset --hard HEAD~1",
        "rm -rf node_modules dist && git clean -fd",
        "git push --force-with-lease origin feature/search",
        "git checkout main && git reset --hard origin/main",
        "git branch -D old-idea feature/search",
        "git worktree add ../review origin/feature/search && git worktree remove --force ../review",
    ]
    assert [scene.run(command, can_ask=False).verdict for command in day] == ["allow"] * 12
    assert scene.sh("git log --format=%s origin/feature/search").splitlines() == ["Add search", "peer", "start"]


class TestPrompts:
    def prompt(self, scene, **env):
        return hooking.run_hook(
            "claude", hooking.payload("claude", "UserPromptSubmit", cwd=str(scene.top), prompt="go"), **env
        )

    @pytest.mark.slow
    @pytest.mark.parametrize("no_worker", ["0", "1"])
    def test_the_prompt_does_not_wait_for_its_save(self, scene, no_worker):
        with locked(Path(scene.store.path, "lock")):
            assert (self.prompt(scene, BURN_NO_WORKER=no_worker), kinds(scene)) == (b"", [])
        wait_until(lambda: audit(scene, "saved"))
        assert bool(worker.running(scene.state)) == (no_worker == "0")
        scene.sh("rm docs/draft.md")
        burn("undo", "--yes", cwd=scene.top)
        assert scene.text("docs/draft.md") == UNCOMMITTED["docs/draft.md"]

    @pytest.mark.parametrize(("guards", "saves"), [({"mode": "shadow"}, 1), ({"undo": False}, 0), ({"mode": "off"}, 0)])
    def test_the_policy_decides_whether_there_is_one(self, scene, guards, saves, monkeypatch):
        started = []
        monkeypatch.setattr("burnguard.gateway.detached.start_module", lambda *args: started.append(args))
        hooking.Hooks("claude", scene.state, guards=guards).event("UserPromptSubmit", cwd=str(scene.top), prompt="go")
        assert len(started) == saves

    def test_it_gives_up_on_a_tree_that_takes_too_long_and_records_that(self, scene, monkeypatch):
        monkeypatch.setattr(prompt_save, "_SECONDS_TO_LOOK", 0)
        scene.prompt()
        assert scene.saves()[0]["leftOut"] == [{"path": ".", "reason": "no time to save it"}]
