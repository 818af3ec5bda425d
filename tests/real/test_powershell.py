"""Real PowerShell: as the judge of what parses, as what destroys work, and as Claude Code's tool."""

import json
import subprocess

import pytest

from burnguard.guards.shell.limits import WorkMeter
from burnguard.guards.windows import syntax
from tests.guards.world import labelled_commands
from tests.helpers import box_env
from tests.real.agents import Claude
from tests.real.programs import powershell_env
from tests.real.scripted import Call, Model, serving
from tests.undo.scene import SILENCE, UNCOMMITTED, Scene, not_back

PARSES = """
$input | ConvertFrom-Json | ForEach-Object {
    $errors = $null
    $null = [System.Management.Automation.Language.Parser]::ParseInput($_, [ref]$null, [ref]$errors)
    $errors.Count -eq 0
}
"""
DESTROY_WORK = [
    r"Remove-Item .\docs -Recurse -Force",
    r"Get-ChildItem -Recurse -Filter *.md | ForEach-Object { Remove-Item $_.FullName }",
    r"gci docs, src | Where-Object { $_.Length -gt 1 } | ri",
    r"$name = Join-Path src app.ts; Set-Content $name 'gone'",
    r"'gone' > docs\draft.md",
    r"Copy-Item dist\app.js src\app.ts",
    r"""[IO.File]::WriteAllText("$PWD/docs/draft.md", '')""",
    r"git status; if ($?) { git reset --hard }",
]


@pytest.fixture
def env():
    return powershell_env()


def pwsh(script, env, **options):
    command = ["pwsh", "-NoProfile", "-NonInteractive", "-Command", script]
    return subprocess.run(command, env=box_env(**env), capture_output=True, text=True, timeout=60, **options).stdout


def test_burn_understands_the_lines_that_powershell_does(env):
    """The lines are only parsed."""
    lines = [line for group in labelled_commands("powershell.txt").values() for line in group]
    theirs = dict(zip(lines, pwsh(PARSES, env, input=json.dumps(lines)).split(), strict=True))
    assert {line: str(syntax.parse(line, WorkMeter(in_child_process=False))[1]) for line in lines} == theirs


@pytest.mark.parametrize("line", DESTROY_WORK)
def test_what_powershell_destroys_comes_back(env, line):
    scene = Scene()
    before = scene.files()
    assert scene.hook("PowerShell", {"command": "Remove-Item dist -Recurse"}) == SILENCE
    assert scene.hook("PowerShell", {"command": line}).said.startswith("burn saved ")
    pwsh(line, env, cwd=scene.top, input="")
    assert set(not_back(before, scene.files())) & set(UNCOMMITTED), "the line destroyed nothing"
    scene.undo()
    assert set(not_back(before, scene.files())) & set(UNCOMMITTED) == set()


def test_claude_codes_powershell_tool_is_denied_a_secret_and_runs_everyday_lines(env):
    lines = [
        "Get-Content .env",
        "git add -A; if ($?) { Set-Content added.txt 'yes' }",
        "$files = @(git ls-files); $files | ForEach-Object { $_.Trim() } | Out-File listed.txt",
    ]
    with serving(Model()) as model:
        agent = Claude(model.url)
        agent.wire()
        (agent.project / ".env").write_text("KEY=only-a-stand-in\n")
        model.script = {"main": [*([Call("PowerShell", {"command": line})] for line in lines), "Done."]}
        output = agent.run("@@main@@", "--allowedTools", "PowerShell", CLAUDE_CODE_USE_POWERSHELL_TOOL="1", **env)
    assert (model.heard("secrets.read"), model.heard("only-a-stand-in")) == (True, False), output.stdout
    assert [(agent.project / name).read_text() for name in ("added.txt", "listed.txt")] == ["yes\n", ".env\n"]
