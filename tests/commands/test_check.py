import json

import pytest

from tests.guards.world import World
from tests.helpers import burn, write_policy


@pytest.fixture
def project(home):
    return World(home.parent).project


@pytest.mark.parametrize(
    ("args", "code", "said"),
    [
        (["--command", "git push -f"], 1, "git.push.force"),
        (["--command", "git push"], 0, "ALLOW"),
        (["--file", "tsconfig.json"], 1, "config.protected"),
        (["--file", "tsconfig.json", "--operation", "read"], 0, "ALLOW"),
        (["--file", ".env", "--operation", "read"], 1, "secrets.read"),
        (["--file", "a.js", "--content", "-"], 1, "source.noDirectEval"),
        ([], 2, "either --command or --file"),
        (["--command", "ls", "--operation", "read"], 2, "goes with --file"),
    ],
)
def test_says_what_would_happen(project, args, code, said):
    done = burn("check", *args, check=False, cwd=project, input="eval(x)")
    assert (done.returncode, said in done.stdout + done.stderr) == (code, True)
    assert all(len(line) <= 80 for line in done.stdout.splitlines())


def test_reads_a_command_as_powershell_when_told_to(project):
    done = burn("check", "--powershell", "--command", r"ri ~\Documents -Recurse", check=False, cwd=project)
    assert (done.returncode, "delete.outside: Remove-Item would delete" in done.stdout) == (1, True)


def test_follows_the_users_and_the_teams_policy(project, home):
    write_policy(home, guards={"mode": "shadow"})
    (project / "burn-policy.json").write_text('{"guards": {"rulebooks": ["k8s"]}}')
    report = json.loads(burn("check", "--command", "kubectl drain a", "--json", cwd=project / "src").stdout)
    assert report["decision"] == "allow"
    assert [(each["rule"], each["enforced"]) for each in report["rulings"]] == [("k8s.drain", False)]
