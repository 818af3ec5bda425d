"""Branches and stashes come back, even after git has thrown their objects away."""

import pytest

from tests.undo.scene import SILENCE


@pytest.fixture(autouse=True)
def branch_with_two_commits(scene):
    scene.sh("git branch spike && git checkout -q spike")
    scene.sh("for n in 1 2; do echo $n > spike.txt && git add spike.txt && git commit -qm spike$n; done")
    scene.sh("git checkout -q feature/search")


def collect_garbage(scene):
    scene.sh(
        "rm -f .git/ORIG_HEAD; git reflog expire --expire=now HEAD $(git for-each-ref refs/heads --format='%(refname)')"
    )
    scene.sh("git gc -q --prune=now")


@pytest.mark.parametrize(
    "command",
    [
        "git branch -D spike",
        "git branch --delete --force spike",
        "git branch | grep spike | xargs git branch -D",
        "git update-ref -d refs/heads/spike",
    ],
)
def test_a_deleted_branch(scene, command):
    tip, refs = scene.sh("git rev-parse spike"), scene.sh("git for-each-ref")
    reply = scene.ask(command)
    assert (reply.said.startswith("burn saved 2 commits."), scene.sh("git for-each-ref")) == (True, refs)
    scene.sh(command)
    collect_garbage(scene)
    assert scene.sh(f"git cat-file -t {tip}", check=False) == ""
    assert "branch spike" in scene.undo().output
    assert (scene.sh("git for-each-ref"), scene.sh("git fsck && git show spike:spike.txt")) == (refs, "2")


@pytest.mark.parametrize(
    "command",
    [
        "git branch -f spike main",
        "git checkout -qB spike main",
        "git branch -M main spike",
        "git checkout -q spike && git reset -q --hard HEAD~2",
        "git checkout -q spike && git reset -q HEAD~2 && git clean -fq spike.txt",
    ],
)
def test_a_branch_that_was_moved_stays_and_its_commits_get_a_new_name(scene, command):
    tip = scene.sh("git rev-parse spike")
    scene.run(command)
    moved = scene.sh("git rev-parse spike")
    collect_garbage(scene)
    scene.undo()
    assert scene.sh("git rev-parse spike spike-restored").split() == [moved, tip] != [tip, tip]
    assert "All of it is in place" in scene.undo().output


def test_what_another_ref_reaches_is_no_loss_unless_that_goes_too(scene):
    scene.sh("git branch copy spike")
    assert scene.ask("git branch -D spike") == SILENCE
    assert scene.ask("git branch -D spike; git branch -D copy").said.startswith("burn saved 2 commits.")


def test_a_remote_branch_that_the_same_command_prunes_keeps_nothing(scene):
    scene.sh("git update-ref refs/remotes/origin/spike spike")
    assert scene.ask("git branch -D spike") == SILENCE
    assert scene.ask("git fetch --prune && git branch -D spike").said.startswith("burn saved 2 commits.")


def test_a_branch_whose_history_went_in_a_later_save(scene):
    scene.sh("git branch base spike~1")
    first = scene.run("git branch -D spike")
    scene.run("git branch -D base")
    collect_garbage(scene)
    scene.undo(first.id)
    assert scene.sh("git fsck >&2 && git log --format=%s spike").split() == ["spike2", "spike1", "start"]


def test_commits_whose_history_is_gone_are_reported_and_nothing_changes(scene):
    scene.sh("git branch base spike~1")
    scene.run("git branch -D spike && rm docs/draft.md")
    scene.sh("git branch -D base")
    collect_garbage(scene)
    assert "git no longer has" in scene.undo(check=False).output
    assert (scene.sh("git branch --list spike"), (scene.top / "docs/draft.md").exists()) == ("", False)
    scene.undo("docs")
    assert (scene.top / "docs/draft.md").exists()


@pytest.mark.parametrize(
    ("command", "count"),
    [("git stash drop", "1 stash"), ("git stash drop 'stash@{1}'", "1 stash"), ("git stash clear", "2 stashes")],
)
def test_a_dropped_stash(scene, command, count):
    scene.sh("git stash push -qu -m first && echo more > README.md && git stash push -q -m second")
    listed = scene.sh("git stash list --format='%H %gs'")
    assert scene.run(command).said.startswith(f"burn saved {count}.")
    collect_garbage(scene)
    scene.undo()
    assert sorted(scene.sh("git stash list --format='%H %gs'").splitlines()) == sorted(listed.splitlines())
    scene.sh("git stash apply $(git stash list --format='%H %gs' | awk '/first/ {print $1}')")
    assert "only copy" in scene.text("docs/draft.md")


def test_a_stash_that_is_popped_and_then_discarded(scene):
    scene.sh("git stash -q")
    scene.run("git stash pop && git checkout .")
    scene.undo()
    assert "afternoon" in scene.sh("git stash show -p")


def test_commits_that_only_the_reflog_reaches(scene):
    tip = scene.sh("git rev-parse spike; git branch -qD spike")
    scene.run("git reflog expire --expire=now --all && git gc -q --prune=now")
    scene.undo()
    assert scene.sh(f"git rev-parse restored-{tip[:8]}") == tip


def test_a_name_that_is_taken_by_a_folder_of_branches(scene):
    tip = scene.sh("git rev-parse spike")
    scene.run("git branch -D spike")
    scene.sh("git branch spike/two main")
    scene.undo()
    assert scene.sh("git rev-parse spike-restored") == tip


def test_a_worktree_comes_back_on_its_branch_even_if_that_had_no_commits(scene):
    scene.sh("git worktree add -q ../side -b side && echo work > ../side/new.txt")
    scene.run("git worktree remove --force ../side && git branch -D side")
    scene.undo()
    assert (scene.text("../side/new.txt"), scene.sh("git -C ../side branch --show-current")) == ("work\n", "side")


def test_the_line_lists_files_commits_and_stashes(scene):
    scene.sh("git stash -q")
    reply = scene.ask("git stash drop; git branch -D spike; rm -r docs")
    assert reply.said.startswith("burn saved 1 file, 2 commits and 1 stash.")
