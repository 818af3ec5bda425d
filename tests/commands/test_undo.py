import errno
import os
import shutil
from pathlib import Path

import pytest

from burnguard.tool_calls import agent_undo
from burnguard.undo import loss
from tests.helpers import burn, write_policy
from tests.undo.scene import SILENCE, UNCOMMITTED, Scene, not_back


@pytest.fixture
def scene():
    return Scene()


def test_it_shows_what_would_come_back_and_asks(scene):
    id = scene.run("rm -rf docs src").id
    scene.put("src/app.ts", "newer work\n")
    scene.clock.wait(130)
    after = scene.files()
    assert scene.undo(answer="n\n", check=False) == (
        1,
        f"Save {id} was made 2 minutes ago, before rm. It would bring back:\n"
        "  src/app.ts         OVERWRITES newer work\n"
        "  docs/draft.md      missing now\n"
        "  2 committed files  missing now; from git\n"
        f"To bring back only some files: burn undo {id} PATH...\n"
        "Bring this back? [y/N]: n\nNothing was changed.\n",
    )
    assert f"To go ahead: burn undo --yes {id}" in scene.undo(answer="", check=False).output
    assert scene.files() == after
    scene.undo(answer="y\n")
    assert scene.text("src/app.ts") == UNCOMMITTED["src/app.ts"]


def test_it_deletes_nothing_and_saves_what_it_overwrites_but_never_picks_that_save(scene):
    scene.run("git checkout .")
    scene.put_all({"src/app.ts": "newer work\n", "src/new.ts": "new"})
    back = scene.undo().output.split()[-1]
    assert "All of it is in place" in scene.undo().output
    assert (scene.text("src/app.ts"), scene.text("src/new.ts")) == (UNCOMMITTED["src/app.ts"], "new")
    scene.undo(back)
    assert scene.text("src/app.ts") == "newer work\n"


def test_if_it_cannot_save_first_it_changes_nothing(scene):
    scene.run("rm -rf docs src")
    os.truncate(scene.put("src/app.ts"), loss.MAX_BYTES + 1)
    ran = scene.undo(check=False)
    assert (ran.code, "cannot be saved first" in ran.output, (scene.top / "docs").exists()) == (1, True, False)
    assert (scene.top / "src/app.ts").stat().st_size > loss.MAX_BYTES


def test_paths_choose_files_and_the_latest_save_that_has_them(scene):
    id = scene.run("rm -rf docs src").id
    scene.run("rm .env", approved=True)
    scene.cwd = scene.top / "tests"
    scene.undo("../docs/draft.md")
    scene.undo(id, "../src/util.ts")
    scene.cwd = scene.top
    assert [name for name in scene.files() if name.startswith(("docs", "src", ".env")) and "example" not in name] in (
        ["docs/draft.md", "src/util.ts"],
        ["src/util.ts", "docs/draft.md"],
    )
    assert f"save {id} holds nothing at README.md" in scene.undo(id, "README.md", check=False).output
    assert "has no save 0123abcd" in scene.undo("0123abcd", check=False).output
    assert "no save holds" in scene.undo("README.md", check=False).output


class TestPromptSaves:
    @pytest.mark.parametrize(
        "script", ["rm docs/draft.md", "git checkout -q src", "rm -r src docs", ": > docs/draft.md"]
    )
    def test_one_is_taken_if_a_file_is_missing_or_reverted(self, scene, script):
        scene.run("rm .env", approved=True)
        scene.prompt()
        before = scene.files()
        scene.sh(script)
        scene.prompt()
        assert "at a prompt" in scene.undo().output
        assert (not_back(before, scene.files()), (scene.top / ".env").exists()) == ([], False)

    @pytest.mark.parametrize(
        "work",
        [
            "echo more >> src/app.ts",
            "mv docs/draft.md docs/final.md",
            "echo more >> src/app.ts && git commit -qam done",
            "git add -A && git commit -qm done && git checkout -q main",
        ],
    )
    def test_ordinary_work_does_not_make_one_the_choice(self, scene, work):
        scene.clock.now = int(scene.sh("date +%s000"))
        scene.run("rm .env", approved=True)
        scene.prompt()
        scene.sh(work)
        assert "before rm" in scene.undo().output

    def test_with_nothing_lost_there_is_nothing_to_undo(self, scene):
        assert "nothing has been saved" in scene.undo(check=False).output
        scene.prompt()
        scene.put("src/app.ts", "newer work")
        assert "no saved work is missing" in scene.undo(check=False).output

    def test_it_skips_ignored_and_large_files_and_says_so(self, scene):
        os.truncate(scene.put("video.mp4"), loss.MAX_PRECAUTION_FILE_BYTES + 1)
        scene.prompt()
        (save,) = scene.saves()
        assert (save["files"], save["leftOut"]) == (
            ["docs/draft.md", "src/app.ts"],
            [{"path": "video.mp4", "reason": "too large to save"}],
        )
        assert "It does not hold video.mp4 (too large to save)." in scene.undo(save["id"]).output


class TestItStaysInTheProject:
    def test_a_link_in_a_files_place_is_replaced_and_not_written_through(self, scene):
        scene.run("rm docs/draft.md")
        outside = scene.put("../outside.txt", "outside")
        (scene.top / "docs/draft.md").symlink_to(outside)
        scene.undo()
        assert (outside.read_text(), scene.text("docs/draft.md")) == ("outside", UNCOMMITTED["docs/draft.md"])

    @pytest.mark.parametrize(
        ("obstacle", "reason"),
        [
            ("ln -s ../outside docs", "docs is a link now"),
            ("echo file > docs", "docs is a file now"),
            ("mkdir -p docs/draft.md", "a folder has its name now"),
        ],
    )
    def test_what_is_in_the_way_is_named_and_the_rest_comes_back(self, scene, obstacle, reason):
        scene.run("rm -rf docs src")
        scene.sh(f"mkdir ../outside && {obstacle}")
        ran = scene.undo(check=False)
        assert (ran.code, reason in ran.output, os.listdir(scene.home / "outside")) == (1, True, [])
        assert scene.text("src/app.ts") == UNCOMMITTED["src/app.ts"]

    def test_a_copy_of_the_repository_does_not_write_into_the_originals_worktree(self, scene):
        scene.sh("git worktree add -q ../side && echo work > ../side/new.txt")
        id = scene.run("rm ../side/new.txt").id
        scene.cwd = Path(shutil.copytree(scene.top, scene.home / "copy", symlinks=True))
        assert "no longer part of this project" in scene.undo(id, check=False).output
        assert not (scene.home / "side/new.txt").exists()


@pytest.mark.slow
def test_from_inside_a_folder_that_the_agent_has_deleted(scene):
    scene.ask("rm -rf docs")
    scene.sh("cd docs && rm -rf ../docs && burn undo --yes")
    assert scene.text("docs/draft.md") == UNCOMMITTED["docs/draft.md"]


def test_saved_files_come_back_even_if_git_no_longer_works(scene):
    scene.run("rm -rf docs")
    scene.put(".git/config", "[broken")
    ran = scene.undo(check=False)
    assert (ran.code, "git failed" in ran.output, os.listdir(scene.top / "docs")) == (1, True, ["draft.md"])


def test_a_work_tree_on_another_disk(scene, monkeypatch):
    def replace(source, target, real=os.replace):
        if "/drafts/" in str(source) and "/burn-saves/" not in str(target):
            raise OSError(errno.EXDEV, "another device")
        real(source, target)

    (scene.top / "docs/link").symlink_to("nowhere")
    before = scene.files()
    scene.run("rm -rf docs")
    monkeypatch.setattr(os, "replace", replace)
    scene.undo()
    assert scene.files() == before


def test_the_diff_shows_no_secret_and_nothing_that_acts_on_a_terminal(scene):
    scene.put_all({"notes.txt": "a \x1b]0;title\x07 b\n", "image.png": b"\0\1", "keys/server.pem": "very-private"})
    scene.run("git reset --hard && git clean -fdx")
    scene.put_all({".env": "KEY=a-newer-private-value\n"})
    (scene.top / "notes.txt").symlink_to(".env")
    after, output = scene.files(), scene.undo("--diff").output
    assert "-export const app = 1;\n+export const app = 2;" in output and "It is binary." in output
    assert ("private" in output, "\x1b" in output, scene.files()) == (False, False, after)


def test_list_and_forget(scene):
    first, second = scene.run("rm .env", approved=True).id, scene.run("git checkout .").id
    scene.prompt()
    lines = scene.undo("--list").output.splitlines()
    assert [line.split()[3:] for line in lines[1:]] == [
        ["at", "a", "prompt", "docs/draft.md"],
        ["before", "git", "checkout", "src/app.ts"],
        ["before", "rm", ".env"],
    ]
    assert scene.undo("--forget", first).output == "Erased 1 save.\n"
    assert (len(scene.store.chunk_sizes()), scene.saves()[-1]["id"]) == (2, second)
    assert scene.undo("--forget", check=False).code == 2
    scene.undo("--forget", "all")
    assert (scene.store.chunk_sizes(), scene.saves()) == ({}, [])


class TestAnAgentThatRunsIt:
    def test_it_may_bring_back_ordinary_files_and_look(self, scene):
        scene.run("rm -rf docs .env", approved=True)
        for command in (
            "burn undo --yes",
            "burn undo --list",
            "burn undo --diff",
            "burn undo 0123abcd",
            "cd /; burn undo",
        ):
            assert scene.ask(command) == SILENCE

    @pytest.mark.parametrize(
        "command", ["burn undo -y", "echo y | burn undo", "cd src && python3 -m burnguard undo --yes .."]
    )
    def test_it_is_judged_as_a_write_of_each_file(self, scene, command):
        scene.put(".claude/settings.json", '{"disableAllHooks": true}')
        scene.prompt()
        scene.sh("rm -r .claude docs/draft.md")
        reply = scene.ask(command, can_ask=False)
        assert (reply.verdict, "self.settings" in reply.said) == ("deny", True)
        assert scene.ask("burn undo --yes docs") == SILENCE

    def test_the_users_rules_on_writes_apply_too(self, scene):
        scene.run("rm -rf docs src")
        write_policy(scene.state, guards={"actions": [{"action": "file_write", "path": "docs/**", "decision": "deny"}]})
        assert (scene.ask("burn undo --yes").verdict, scene.ask("burn undo --yes src")) == ("deny", SILENCE)

    def test_more_files_than_can_be_judged(self, scene, monkeypatch):
        monkeypatch.setattr(agent_undo, "MAX_FILES", 3)
        scene.run("rm -rf docs src")
        assert (scene.ask("burn undo --yes").verdict, scene.ask("burn undo --yes src")) == ("ask", SILENCE)

    @pytest.mark.parametrize(("change", "verdict"), [('"version": "2"', "allow"), ('"eslintConfig": {}', "ask")])
    def test_a_manifest_is_judged_by_what_changes(self, scene, change, verdict):
        scene.put("package.json", f'{{"name": "app", {change}}}')
        scene.run("git reset --hard")
        assert scene.ask("burn undo --yes").verdict == verdict

    @pytest.mark.parametrize(
        "command",
        [
            "burn undo --forget all",
            'burn undo "$(cat option)" all',
            "rm -rf .git/burn-saves",
            "rm -rf .git/burn*",
            "rm .git/burn-saves/lock",
            "mv .git/burn-saves /tmp/x",
            "find . -name burn-saves -exec rm -rf {} +",
            "find .git -name '*.command.*' -delete",
            "find . -type f -mmin -10 -delete",
            "truncate -s0 .git/burn-saves/chunks/*",
            "chmod -R 000 .git/burn-saves",
            "python3 -c \"import shutil; shutil.rmtree('.git/burn-saves')\"",
            "rm ~/.burn/secret.key",
        ],
    )
    def test_it_cannot_erase_the_saves(self, scene, command):
        scene.ask("rm -rf docs")
        assert scene.ask(command).verdict == "deny"


@pytest.mark.slow
def test_uninstall_says_where_the_saves_are(scene):
    burn("init", "claude", "--write")
    scene.ask("rm -rf docs")
    assert "\n  ~/project/.git/burn-saves\n" in burn("uninstall").stdout
