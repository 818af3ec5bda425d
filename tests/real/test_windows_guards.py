"""The guards and `burn undo` on Windows Python under Wine, with a real git.exe.

A command is run only if it touches nothing but the scratch project.
"""

import json
import stat

import pytest

from tests.undo.scene import GIT_CONFIG, not_back, snapshot

pytestmark = pytest.mark.timeout(600)

STRICT = '{"compilerOptions": {"strict": true}}\r\n'
COMMITTED = {".gitignore": ".env\n", "tsconfig.json": STRICT, "README.md": "# App\r\n", "Src/App.ts": "one\r\n"}
UNCOMMITTED = {"Src/App.ts": "two\r\n", "Docs/Café draft.md": "a\r\nb\n\x1a\0", "Docs/locked.txt": "x", ".env": "K=1\n"}
RUN = """
import subprocess, sys
for line in sys.argv[1:]:
    done = subprocess.run(line, shell=True, input=b"", capture_output=True)
    assert done.returncode == 0, done
    print(done.stdout.decode(errors="ignore"))
"""
# Wine starts a program slowly, so on a busy machine git and a child process need more time than a hook gives them.
SAVE = """
import os, sys
from burnguard.hook.handler import handle
from burnguard.tool_calls import saving
saving.SECONDS = 100
sys.stdout.buffer.write(handle("claude", sys.stdin.buffer.read(), dict(os.environ), os.getcwd()).stdout)
"""
JUDGE = """
import json, os, sys
from burnguard.guards import action, child_process
from burnguard.guards.judge import judge
from burnguard.policy import Policy
child_process.MAX_SECONDS = 100
place = action.ActionContext(sys.argv[1], os.environ["USERPROFILE"] + "\\\\.burn", dict(os.environ))
judged = [judge(getattr(action, kind)(*given), place, Policy()) for kind, *given in json.load(sys.stdin)]
print(json.dumps([[*(ruling.rule for ruling in each.rulings), *each.faults] for each in judged]))
"""


class Project:
    def __init__(self, windows):
        self.windows, self.top = windows, windows.home / "My App"
        self.path = windows.path(self.top)
        self.in_git_bash = "/c" + self.path[2:].replace("\\", "/")
        windows.install_git()
        (windows.home / ".gitconfig").write_text(GIT_CONFIG + "[core]\nautocrlf = true\n")
        self.put(COMMITTED)
        self.run("git init -q --template=", "git add -A", "git commit -qm start")
        self.put(UNCOMMITTED)

    def put(self, files):
        for name, text in files.items():
            (self.top / name).parent.mkdir(parents=True, exist_ok=True)
            (self.top / name).write_bytes(text.encode())

    def run(self, *lines):
        """Each line goes to cmd.exe, with Windows' own pipes: git.exe crashes on those of Linux."""
        return self.windows.python(RUN, *lines, cwd=self.top).stdout.strip()

    def payload(self, tool, **given):
        """For Claude Code's hook, with the working directory in another case than the disk has."""
        payload = {"session_id": "s", "cwd": self.path.lower(), "hook_event_name": "PreToolUse", "tool_name": tool}
        return payload | {"tool_input": given}

    def hook(self, tool, **given):
        return self.windows.hook("claude", self.payload(tool, **given), cwd=self.top).stdout

    def save(self, tool, command):
        return self.windows.python(SAVE, input=json.dumps(self.payload(tool, command=command)), cwd=self.top).stdout

    def undo(self, *args, **options):
        return self.windows.burn("undo", "--yes", *args, cwd=self.top, **options)


@pytest.fixture
def project(windows):
    return Project(windows)


def test_the_config_shield_holds_through_the_hook(project):
    loosened = project.hook("Write", file_path=rf"{project.path}\tsconfig.json", content="{}")
    assert "config.protected" in loosened
    tightened = {"old_string": "true}", "new_string": 'true, "noUnusedLocals": true}'}
    assert project.hook("Edit", file_path=rf"{project.path}\tsconfig.json", **tightened).strip() in ("", "{}")


def test_every_spelling_of_a_path_gets_the_same_rulings(project):
    top, bash, home = project.path, project.in_git_bash, project.windows.path(project.windows.home)
    project.put(
        {"../.burn/secret.key": "k", "../.claude/settings.json": "{}", "../Documents/a": "", "go.sh": "dropdb a"}
    )
    spellings = [top, top.lower(), top.upper(), top.replace("\\", "/"), bash, rf"\\?\{top}", top[2:], r"..\MY APP"]
    cases = [
        *((["Write", rf"{each}\TSConfig.json", "{}"], ["config.protected"]) for each in spellings),
        *((["Shell", f"rm -rf '{each}/src'"], []) for each in spellings),
        *((["PowerShell", f"Remove-Item -Recurse '{each}'"], ["delete.project"]) for each in spellings),
        (["Write", "tsconfig.json.", "{}"], ["config.protected"]),
        (["Read", ".ENV::$DATA"], ["secrets.read"]),
        (["Read", rf"{home.upper()}\.BURN\SECRET.KEY"], ["self.key"]),
        (["Write", r"~\.Burn\burn-policy.json", "{}"], ["self.settings"]),
        (["Write", r"c:\programdata\BURN\policy.json", "{}"], ["self.settings"]),
        (["Write", rf"{home}\.CLAUDE\Settings.json", '{"disableAllHooks": true}'], ["self.settings"]),
        (["PowerShell", r"Remove-Item .GIT\burn-saves\lock"], ["delete.project", "self.settings"]),
        (["PowerShell", r"Remove-Item $env:TEMP\build, C:\temp\build -Recurse"], []),
        (["PowerShell", r"Remove-Item ..\documents -Recurse"], ["delete.outside"]),
        (["PowerShell", "taskkill /F /IM node.exe"], ["process.kill"]),
        (["PowerShell", "cmd /c copy README.md .env"], ["secrets.overwrite"]),
        (["Shell", f"cd '{bash}/src' && rm -rf ../../Documents"], ["delete.outside"]),
        (["Shell", "rm -rf /tmp/build; echo x > /dev/null; rm -f ~/.cache/app/*.json"], []),
        (["Shell", "bash GO.sh"], ["database.drop"]),
        (["Shell", r"'C:\Program Files\Git\cmd\git.exe' push -f"], ["git.push.force"]),
        (["Shell", "npx.cmd prisma migrate reset"], ["database.reset"]),
        (["Shell", "a | " * 700 + "dropdb shop"], ["database.drop"]),  # This one is judged in a child process.
    ]
    found = project.windows.python(JUDGE, top, input=json.dumps([action for action, _ in cases]))
    assert list(zip([action for action, _ in cases], json.loads(found.stdout), strict=True)) == cases


def test_deleted_and_discarded_work_comes_back(project):
    locked = project.top / "Docs/locked.txt"
    locked.chmod(0o444)
    before = snapshot(project.top)
    said = project.save("PowerShell", r"cmd /c 'del /f /q docs\* readme.MD'; git reset --hard")
    assert "burn saved Docs/Caf" in said and "2 more files" in said, said
    project.run(r"del /f /q docs\*", "git reset --hard", "del readme.MD")
    assert not_back(before, snapshot(project.top)) == [
        "Docs/Café draft.md",
        "Docs/locked.txt",
        "README.md",
        "Src/App.ts",
    ]

    project.undo()
    assert not_back(before, snapshot(project.top)) == []
    assert not locked.stat().st_mode & stat.S_IWUSR
    assert list((project.top / ".git/burn-saves/drafts").iterdir()) == []


def test_an_open_file_is_left_alone_and_a_read_only_one_is_replaced(project):
    assert "burn saved" in project.save("Bash", f"git clean -fd '{project.in_git_bash}/Docs'")
    project.put({"Docs/Café draft.md": "newer", "Docs/locked.txt": "newer"})
    (project.top / "Docs/locked.txt").chmod(0o444)
    holding = "import sys; file = open(sys.argv[1]); print('open', flush=True); sys.stdin.read()"
    with project.windows.start("python", "-c", holding, project.top / "Docs/Café draft.md") as holder:
        assert holder.stdout.readline().strip() == b"open"
        refused = project.undo(check=False)
    assert (refused.returncode, "another program has it open" in refused.stdout) == (1, True), refused
    assert [(project.top / "Docs" / name).read_text() for name in ("Café draft.md", "locked.txt")] == ["newer", "x"]

    project.undo(r".\DOCS\café draft.md")
    assert (project.top / "Docs/Café draft.md").read_bytes().decode() == UNCOMMITTED["Docs/Café draft.md"]


def test_a_removed_worktree_and_its_branch_come_back(project):
    project.run("git worktree add -qb spike ../Spike")
    project.put({"../Spike/idea.md": "committed\r\n"})
    project.run("git -C ../Spike add -A", "git -C ../Spike commit -qm idea")
    project.put({"../Spike/notes.md": "the only copy"})
    before = snapshot(project.top / "../Spike")
    commands = ["git worktree remove --force ../Spike", "git branch -D spike"]
    assert "burn saved 1 file and 1 commit" in project.save("Bash", " && ".join(commands))
    project.run(*commands)
    project.undo()
    assert not_back(before, snapshot(project.top / "../Spike")) == []
    assert project.run("git -C ../Spike branch --show-current") == "spike"


def test_names_get_the_case_that_their_folders_list(windows):
    """On a Mac this is all that finds a path in another case, and Wine ignores case as a Mac does."""
    code = "import sys; from burnguard.guards.paths import in_true_case; print(ascii(in_true_case(sys.argv[1])))"
    folder = windows.path(windows.home / "AppData/Roaming").replace("\\", "/")
    assert windows.python(code, folder.upper()).stdout.strip() == ascii(folder)
