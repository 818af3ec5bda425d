"""An ordinary day of rebasing and cleaning up, run for real, meets no question and no denial."""

import pytest

from tests.person import Work

pytestmark = pytest.mark.slow
FILES = {"app.py": "a = 1\n", "lib.py": "b = 1\n", ".gitignore": "dist/\n", "package-lock.json": "{}\n"}
BEFORE = """
git branch main && git init -q --bare -b main ../origin.git && git remote add origin ../origin.git
git checkout -q main && echo 'a = 2' > app.py && echo 'b = 2' > lib.py && git commit -qam theirs
git push -q origin main && git checkout -q feature && echo 'a = 3' > app.py && echo 'b = 3' > lib.py
git commit -qam ours && git push -q origin feature && echo 'c = 1' >> lib.py && mkdir dist && touch dist/a.js
"""
DAY = [
    "git stash push -m unfinished",
    "git branch backup && git fetch origin",
    "git rebase origin/main || git status",
    "git rebase --abort",
    "git rebase origin/main || git diff",
    "git checkout --theirs app.py",
    "git checkout --ours -- lib.py",
    "git add -A && GIT_EDITOR=true git rebase --continue",
    "git stash apply || git status --short",
    "git reset --hard HEAD",
    "git stash drop",
    "echo 'print(a)' >> app.py",
    "git restore app.py",
    "git checkout origin/main -- package-lock.json",
    "git push --force-with-lease origin feature",
    "git branch -D backup",
    "echo notes > scratch.txt",
    "git clean -fdx",
    "git worktree add ../review main && git worktree remove --force ../review",
    "git checkout main && git merge --ff-only feature && git push origin main",
    "git branch -d feature && git push origin --delete feature",
]


def test_the_rebase_day(home):
    work = Work(home, FILES, mode="enforce")
    work.sh(BEFORE)
    work.event("UserPromptSubmit", prompt="Rebase this on main, and clean up.")
    for command in DAY:
        reply = work.run(command)
        assert reply.verdict == "allow", (command, reply.person)
    assert (work.project / "app.py").read_text() == "a = 3\n"
    assert work.replays()
