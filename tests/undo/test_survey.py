"""What counts as a loss, in repositories of many shapes."""

import glob
import os
import sys
import time

import pytest

from burnguard import git
from burnguard.undo import loss, survey
from tests.undo.scene import SILENCE, Scene, not_back

ODD_NAMES = [
    "with space.txt",
    "-rf",
    "new\nline",
    'quote"and\\backslash',
    "glob*[1]?.txt",
    ":colon",
    "tab\t.txt",
    "naïve 日本語.md",
    "trailing ",
    *(["latin-\udce9\udcff.txt"] if sys.platform == "linux" else []),  # Other systems allow only Unicode.
]


def comes_back(scene, command, folder=None):
    before = scene.files(folder)
    reply = scene.run(command)
    assert reply.said.startswith("burn saved"), reply
    assert not_back(before, scene.files(folder)), "the command destroyed nothing"
    scene.undo()
    assert not_back(before, scene.files(folder)) == []
    return reply


def saved_files(scene):
    return scene.saves()[0]["files"]


@pytest.mark.parametrize(
    "command", ["rm -rf odd", "git clean -fd", "git reset --hard", "rm -f -- odd/*", "find odd -type f -delete"]
)
def test_odd_names_bytes_modes_and_links(scene, command):
    scene.put_all({f"odd/tracked {name}": "old" for name in ODD_NAMES})
    scene.sh("git add odd && git commit -qm odd")
    for number, name in enumerate(ODD_NAMES):
        scene.put(f"odd/{name}", bytes(range(number, 256)), 0o640)
        scene.put(f"odd/tracked {name}", b"new\r\n\0", 0o755)
    scene.put("odd/empty", "", 0o400)
    (scene.top / "odd/dangling").symlink_to("../no/such/file")
    (scene.top / "odd/to-folder").symlink_to(scene.home)
    comes_back(scene, command)
    assert scene.undo("--list", scene.saves()[0]["id"]).output.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    "command",
    ["rm 'app/[id]/page.tsx'", "rm app/\\[id\\]/*.tsx", "cd 'app/[id]' && rm *", "rm $'app/[id]/pag\\303\\251'"],
)
def test_brackets_in_a_path_are_also_just_brackets(command):
    scene = Scene("my [old] project")
    scene.put_all({"app/[id]/page.tsx": "page", "app/[id]/pagé": "page"})
    comes_back(scene, command)


def test_only_what_git_lacks_is_saved_and_the_rest_comes_from_git(scene):
    scene.put("src/big.bin", os.urandom(300_000))
    scene.put("src/gone.ts")
    scene.sh("git add src/big.bin src/gone.ts && git commit -qm big && rm src/gone.ts")
    comes_back(scene, "rm -rf src")
    assert (saved_files(scene), sum(scene.store.chunk_sizes().values())) == (["src/app.ts"], 4096)
    assert not (scene.top / "src/gone.ts").exists()


def test_line_end_rules_do_not_change_what_comes_back(scene):
    scene.put_all({".gitattributes": "*.bat eol=crlf\n*.txt text\n", "src/run.bat": "a\r\nb\r\n", "src/a.txt": "1\n"})
    scene.sh("git add -A && git commit -qm attributes")
    scene.put("src/a.txt", "mixed\r\nends\n")
    comes_back(scene, "rm -r src")


def test_ignored_work_is_saved_with_its_folders_but_build_output_is_not(scene):
    scene.put_all(
        {"data/results.csv": "1", "data/node_modules/a.js": "", "data/cache/CACHEDIR.TAG": "", "data/a.pyc": ""}
    )
    (scene.top / "data/empty").mkdir()
    (scene.top / "data").chmod(0o700)
    scene.run("git clean -fdX")
    assert saved_files(scene) == [".env", "data/empty", "data/results.csv"]
    scene.undo()
    assert ((scene.top / "data").stat().st_mode & 0o777, (scene.top / "data/empty").is_dir()) == (0o700, True)


def test_a_build_folder_counts_only_if_git_ignores_it(scene):
    scene.put(".gitignore", ".env\ndist/*\n!dist/keep.txt\n")
    scene.put_all(
        {"target/notes.txt": "not ignored", "target/.env": "KEY=1", "dist/keep.txt": "", ".venv/.gitignore": "*"}
    )
    scene.put(".venv/lib/a.py")
    scene.ask("rm -rf target dist .venv")
    assert saved_files(scene) == ["dist/keep.txt", "target/.env", "target/notes.txt"]


@pytest.mark.parametrize("flag", ["--assume-unchanged", "--skip-worktree"])
def test_a_change_that_git_is_told_to_overlook(scene, flag):
    scene.sh(f"git update-index {flag} README.md && echo local >> README.md")
    comes_back(scene, "rm README.md")


def test_a_staged_version_that_differs_goes_back_into_the_index(scene):
    scene.sh("echo staged > README.md && echo only-staged > new.txt && git add README.md new.txt")
    scene.sh("echo working > README.md && rm new.txt")
    comes_back(scene, "git reset --hard")
    assert (scene.sh("git show :README.md"), scene.sh("git show :new.txt")) == ("staged", "only-staged")
    assert scene.run("git restore --staged README.md").said.startswith("burn saved README.md.")


def test_a_checkout_from_the_index_loses_no_staged_change(scene):
    scene.sh("git add src/app.ts")
    assert scene.ask("git checkout -- src") == SILENCE
    comes_back(scene, "git checkout HEAD -- src")


def test_untracked_and_ignored_files_in_the_way_of_a_revision(scene):
    scene.sh("git checkout -qb other && git add -f .env docs/draft.md && git commit -qm other")
    scene.sh("git checkout -q feature/search")
    scene.put_all({".env": "KEY=mine", "docs/draft.md": "mine", "bystander.txt": "untouched"})
    comes_back(scene, "git reset --hard other")
    assert scene.saves()[1]["files"] == [".env", "docs/draft.md", "src/app.ts"]


def test_a_folder_that_has_taken_the_place_of_a_tracked_file(scene):
    scene.sh("rm README.md && mkdir README.md && echo work > README.md/inside")
    scene.run("git checkout -- README.md")
    assert saved_files(scene) == ["README.md/inside"]


def test_before_the_first_commit():
    scene = Scene(fill=False)
    scene.sh("git init -q && echo a > a.txt && echo b > b.txt && git add a.txt")
    comes_back(scene, "rm a.txt b.txt")


def test_work_that_is_moved_to_a_temporary_folder_and_deleted_there(scene, tmp_path):
    comes_back(scene, f"mv docs {tmp_path}/docs && rm -rf {tmp_path}/docs")


@pytest.mark.parametrize("earlier", ["git checkout .", "git stash", "rm .gitignore"])
def test_a_clean_after_a_step_that_takes_an_ignore_rule_away(scene, earlier):
    scene.sh("echo results/ >> .gitignore")
    scene.put("results/large.bin", bytes(loss.MAX_PRECAUTION_FILE_BYTES + 1))
    comes_back(scene, f"{earlier} && git clean -fd")


def test_a_project_that_lies_inside_a_git_folder(scene):
    scene.sh("git worktree add -q .git/trees/side && echo work > .git/trees/side/new.txt")
    scene.cwd = scene.top / ".git/trees/side"
    comes_back(scene, "echo gone > new.txt")


def test_a_glob_that_takes_too_long_to_expand_puts_its_whole_folder_at_stake(scene, monkeypatch):
    monkeypatch.setattr(survey, "_GLOB_SECONDS", 0.05)

    def slow_glob(pattern, root_dir, real=glob.glob):
        monkeypatch.setattr(git.time, "monotonic", lambda now=time.monotonic: now() + 0.06)
        return real(pattern, root_dir=root_dir)

    monkeypatch.setattr(glob, "glob", slow_glob)
    scene.put("docs/a/b/notes.txt")
    scene.ask("rm docs/*/*/*.txt")
    assert "docs/a/b/notes.txt" in saved_files(scene)


@pytest.mark.parametrize(
    "command", ["git reset --hard @{u}", "git checkout -f HEAD:README.md", "git restore 'a\0b' ':(odd)c'"]
)
def test_arguments_that_git_refuses_cause_no_question(scene, command):
    assert scene.ask(command).said.startswith("burn saved src/app.ts.")


def test_computed_targets_cover_ignored_files_too(scene):
    scene.put("list.txt", ".env\ndocs/draft.md\n")
    comes_back(scene, "xargs rm < list.txt")


def test_a_loop_longer_than_burn_follows(scene):
    names = [f"f{number}" for number in range(60)]
    scene.put("f45")
    scene.run(f"for f in {' '.join(names)}; do rm -f $f; done")
    scene.undo()
    assert scene.text("f45") == "work\n"


def test_a_script_that_moves_work_into_what_is_then_deleted(scene):
    scene.put("../move.py", "import os; os.rename('docs/draft.md', 'dist/draft.md')")
    assert scene.run("python3 ../move.py && rm -rf dist") == SILENCE
    scene.put("src/app.ts", "newer work")
    scene.undo()
    assert (scene.text("docs/draft.md"), scene.text("src/app.ts")) == ("# The only copy of the draft\n", "newer work")


def test_in_the_middle_of_a_rebase(scene):
    scene.sh("git commit -qam mine && git checkout -q main && echo theirs > src/app.ts && git commit -qam theirs")
    scene.sh("git checkout -q feature/search; git rebase main", check=False)
    scene.put("src/app.ts", "a careful resolution\n")
    comes_back(scene, "git checkout --theirs src/app.ts")
    comes_back(scene, "git reset --hard")
    assert "rebase in progress" in scene.sh("git status")
    comes_back(scene, "git rebase --abort")


class TestSubmodules:
    @pytest.fixture(autouse=True)
    def submodule(self, scene):
        scene.sh(
            "git init -q ../lib && cd ../lib && echo 1 > lib.c && echo 2 > clean.c && git add . && git commit -qm lib"
        )
        scene.sh("git submodule -q add ../lib vendor/lib && git commit -qm 'Add lib'")
        scene.put_all({"vendor/lib/lib.c": "patched", "vendor/lib/new.c": "new"})

    @pytest.mark.parametrize(
        "command",
        [
            "rm -rf vendor",
            "rm vendor/lib/new.c",
            "cd vendor/lib && git checkout .",
            "git submodule foreach --recursive 'git reset --hard && git clean -fd'",
            "git submodule update --force",
            "git submodule deinit -f --all",
            "git reset --hard --recurse-submodules",
            "git -c submodule.recurse=true reset --hard",
            "find . -name '*.c' -delete",
            "find . -maxdepth 3 -name .git -execdir git reset --hard \\;",
        ],
    )
    def test_their_work_comes_back_from_the_project(self, scene, command):
        comes_back(scene, command)
        assert scene.sh("git -C vendor/lib status --porcelain").split() == ["M", "lib.c", "??", "new.c"]

    def test_a_plain_reset_does_not_reach_them(self, scene):
        scene.ask("git reset --hard")
        assert saved_files(scene) == ["src/app.ts"]
        scene.sh("git config submodule.recurse true")
        scene.ask("git reset --hard")
        assert saved_files(scene) == ["src/app.ts", "vendor/lib/lib.c"]

    def test_files_in_the_folder_of_one_that_is_not_set_up(self, scene):
        scene.sh("git submodule -q deinit -f --all && echo work > vendor/lib/notes.txt")
        comes_back(scene, "rm -rf vendor")

    def test_undo_works_from_inside_one(self, scene):
        scene.cwd = scene.top / "vendor/lib"
        comes_back(scene, "git clean -f")


class TestWorktrees:
    @pytest.fixture(autouse=True)
    def worktree(self, scene):
        scene.sh("git worktree add -q -b side ../side")
        scene.put_all({"../side/src/app.ts": "side work", "../side/.env": "KEY=side", "../side/new.txt": "new"})

    def test_each_undoes_its_own_from_the_shared_store(self, scene):
        scene.run("rm docs/draft.md")
        scene.cwd = scene.home / "side"
        comes_back(scene, "git checkout .")
        scene.run("rm new.txt")
        scene.cwd = scene.top
        scene.undo()
        assert ((scene.top / "docs/draft.md").exists(), (scene.home / "side/new.txt").exists()) == (True, False)
        assert [each["worktree"] for each in scene.saves()] == ["../side", "../side", "../side", None]

    @pytest.mark.parametrize(
        "command", ["git worktree remove --force ../side", "git worktree remove -f side && git branch -D side"]
    )
    def test_a_removed_one_is_made_again(self, scene, command):
        scene.sh("cd ../side && git commit -q --allow-empty -m only-here")
        status = scene.sh("git -C ../side status --porcelain --branch; git log -1 side")
        comes_back(scene, command, scene.home / "side")
        assert scene.sh("git -C ../side status --porcelain --branch; git log -1 side") == status

    def test_even_a_clean_one_may_hold_an_ignored_secret(self, scene):
        scene.sh("cd ../side && git checkout -q . && rm new.txt")
        assert comes_back(scene, "git worktree remove ../side", scene.home / "side").said.startswith("burn saved .env.")

    def test_one_that_is_deleted_with_the_folder_around_it(self, scene):
        scene.sh("git worktree add -q --detach trees/one && echo work > trees/one/new.txt")
        comes_back(scene, "rm -rf trees")
        assert scene.sh("git -C trees/one status --porcelain") == "?? new.txt"

    def test_exit_worktree(self, scene):
        scene.cwd = scene.home / "side"
        scene.sh("git commit -q --allow-empty -m only-here")
        assert scene.hook("ExitWorktree", {"action": "keep"}) == SILENCE
        reply = scene.hook("ExitWorktree", {"action": "remove", "discard_changes": True})
        assert reply.said.startswith("burn saved 3 files and 1 commit.")


class TestNestedRepositories:
    @pytest.mark.parametrize("command", ["rm -rf tools", "rm -rf tools/x", "find tools/x -delete", "git clean -ffd"])
    def test_one_with_work_of_its_own_comes_back_with_its_history(self, scene, command):
        scene.sh("git init -q tools/x && cd tools/x && echo 1 > a && git add a && git commit -qm only-here")
        comes_back(scene, command)
        assert scene.sh("cd tools/x && git fsck --strict && git log --format=%s") == "only-here"

    def test_a_clean_clone_is_no_loss(self, scene):
        scene.sh("git clone -q . data/clone")
        assert scene.ask("rm -rf data") == SILENCE

    def test_another_repository_keeps_its_own_saves_and_the_line_says_where(self, scene):
        other = Scene("other")
        reply = scene.run("git -C ../other checkout .")
        assert reply.said.endswith(f"To restore: cd {other.top} && burn undo {reply.id}")
        other.undo()
        assert (scene.store.entries(), "afternoon" in other.text("src/app.ts")) == ([], True)


class TestOutsideAProject:
    def test_the_released_verdicts_stay(self):
        scene = Scene(fill=False)
        scene.put("notes.txt")
        assert (scene.ask("git reset --hard", can_ask=False).verdict, scene.ask("rm notes.txt")) == ("deny", SILENCE)
        assert "no git project" in scene.undo(check=False).output

    def test_the_home_folder_is_never_a_project(self):
        scene = Scene(fill=False)
        scene.put("notes.txt")
        scene.sh("git init -q ~")
        assert (scene.ask("git clean -fd", can_ask=False).verdict, scene.ask("rm notes.txt")) == ("deny", SILENCE)
        scene.prompt()
        assert not (scene.home / ".git/burn-saves").exists()

    def test_a_folder_that_is_in_none_is_still_denied_from_inside_one(self, scene):
        (scene.home / "plain").mkdir()
        assert scene.ask("git checkout . && git -C ../plain reset --hard", can_ask=False).verdict == "deny"
        assert scene.store.entries() == []

    @pytest.mark.parametrize(
        "command", ['cd "$(cat dir.txt)" && git reset --hard', "git --git-dir ../x/.git reset --hard"]
    )
    def test_a_folder_that_cannot_be_known_is_asked_about(self, scene, command):
        assert scene.ask(command).verdict == "ask"


class TestSize:
    def test_what_is_too_large_is_asked_about_and_the_rest_is_saved(self, scene):
        os.truncate(scene.put("docs/video.mp4"), loss.MAX_BYTES + 1)
        reply = scene.ask("rm -rf docs")
        assert (reply.verdict, saved_files(scene)) == ("ask", ["docs/draft.md"])
        assert "docs/video.mp4 (too large to save)" in reply.said and "burn saved docs/draft.md." in reply.said

    def test_where_nobody_can_be_asked_it_is_denied_and_nothing_is_saved(self, scene):
        os.truncate(scene.put("docs/video.mp4"), loss.MAX_BYTES + 1)
        assert (scene.ask("rm -rf docs", can_ask=False).verdict, scene.store.entries()) == ("deny", [])

    @pytest.mark.parametrize(
        "command", ["git clean -fdx -e data", "git reset --hard", 'rm "$(cat list)"', "find . -name '*.md' -delete"]
    )
    def test_large_files_that_are_spared_cause_no_question(self, scene, command):
        for name in ("data/set.bin", "node_modules/huge.bin"):
            os.truncate(scene.put(name), loss.MAX_BYTES + 1)
        assert scene.ask(command).verdict == "allow"
