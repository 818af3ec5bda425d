"""Random repositories and commands, against real git. `FUZZ=20` runs twenty times as many."""

import os
import random
import shlex

import pytest

from tests.undo.scene import SILENCE, Scene

pytestmark = pytest.mark.slow

FOLDERS = ["", "a/", "a/b/", "c d/", "[e]/", "ignored/", "a/ignored/"]
NAMES = ["one.txt", "two.md", "-three", "fo*ur.txt", "fünf.md", "six.log"]
STATES = [
    "committed",
    "changed",
    "staged",
    "staged and changed",
    "deleted",
    "executable",
    "new",
    "new and staged",
    "new link",
    "no longer tracked",
]
# {p} is a file or folder, {f} a file, {d} a folder.
DESTRUCTIVE = [
    "rm -rf {p}",
    "rm -f {f} {f}",
    "rm -f {d}/*",
    "rm -f {d}/*.md",
    "(cd {d} && rm -rf ./b ./*.txt)",
    "find {d} -name '*.txt' -delete",
    "find . -name '*.md' -o -name '*.log' | xargs -d '\\n' rm -f",
    "echo new > {f}",
    "cp {f} {f}",
    "mv {f} {f}",
    "cp -r ./a/b/. {d}",
    "git checkout -- {p}",
    "git checkout HEAD~1 -- {p}",
    "git restore --staged --worktree {p}",
    "git restore --staged {p}",
    "git reset --hard",
    "git reset --hard HEAD~1",
    "git checkout -f other",
    "git clean -f",
    "git clean -fd {p}",
    "git clean -fdx",
    "git clean -fdX {d}",
    "git rm -rf {p}",
]
EARLIER = [
    "git add -A",
    "git add {p}",
    "git stash -u",
    "git stash; git stash pop",
    "git rm -r --cached {p}",
    "mv {p} {d}",
    "git commit -qm x",
]


def build(scene, rng):
    paths = rng.sample([folder + name for folder in FOLDERS for name in NAMES], 14)
    states = {path: rng.choice(STATES) for path in paths}
    scene.put_all({".gitignore": "ignored/\n*.log\n"} | {path: f"first {path}" for path in rng.sample(paths, 5)})
    scene.sh("git init -q --template= && git add -Af && git commit -qm first && git branch other && git rm -rq .")
    scene.put_all({".gitignore": "ignored/\n*.log\n"})
    scene.put_all({path: f"committed {path}" for path, state in states.items() if not state.startswith("new")})
    steps = ["git add -Af", "git commit -qm second"]
    for path, state in states.items():
        file, add = shlex.quote(f"./{path}"), f"git --literal-pathspecs add -f {shlex.quote('./' + path)}"
        staged, working = f"echo staged {file} > {file}", f"echo working {file} > {file}"
        (scene.top / path).parent.mkdir(parents=True, exist_ok=True)
        steps += {
            "changed": [working],
            "staged": [staged, add],
            "staged and changed": [staged, add, working],
            "deleted": [f"rm {file}"],
            "executable": [f"chmod 750 {file}"],
            "new": [working],
            "new and staged": [staged, add],
            "new link": [f"ln -s nowhere-{len(steps)} {file}"],
            "no longer tracked": [f"git --literal-pathspecs rm -q --cached {file}", working],
        }.get(state, [])
    scene.sh(" && ".join(steps))
    return states


def command_for(paths, rng):
    folders = sorted({os.path.dirname(path) for path in paths} - {""})
    choices = {"p": paths + folders, "f": paths, "d": folders}
    parts = [rng.choice(EARLIER)] * (rng.random() < 0.3) + rng.choices(DESTRUCTIVE, k=rng.choice([1, 1, 2]))
    pieces = "; ".join(parts).split("{")
    return pieces[0] + "".join(shlex.quote("./" + rng.choice(choices[each[0]])) + each[2:] for each in pieces[1:])


def contents_in_git(scene):
    """All that the index, a branch or a stash holds."""
    ids = "git rev-list --objects --all --indexed-objects | cut -c1-40"
    return scene.sh(f"{ids} | git cat-file --batch | tr -d '\\0'; echo end").encode(errors="surrogateescape")


@pytest.mark.parametrize("seed", range(60 * int(os.environ.get("FUZZ", 1))))
def test_no_work_is_ever_lost(seed):
    rng, scene = random.Random(seed), Scene(fill=False)
    states = build(scene, rng)
    command, before = command_for(list(states), rng), scene.files()
    work = [path for path, state in states.items() if state not in ("committed", "deleted")]
    only_staged = [f"staged ./{path}\n".encode() for path, state in states.items() if state == "staged and changed"]

    reply = scene.run(command)
    assert reply.verdict == "allow", (command, reply)
    after, in_git = scene.files(), contents_in_git(scene)

    def is_kept(path):
        content = os.fsencode(before[path][1])
        return before[path] in after.values() or content in in_git or content in [file[1] for file in after.values()]

    lost = [path for path in work if not is_kept(path)]
    if reply == SILENCE:
        assert lost == [], command
        return
    scene.undo(check=False)
    restored = scene.files()
    assert [path for path in lost if restored.get(path) != before[path]] == [], command
    assert after.keys() <= restored.keys(), command
    if "git add" not in command and "git stash pop" not in command:  # What these do to the index is no discard.
        in_git = contents_in_git(scene)
        assert [content for content in only_staged if content not in in_git] == [], command
