"""A host that has stopped calling burn, or is newer than burn knows, is reported, and nothing else is."""

import json
import os
import re
import sqlite3
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest

from burnguard import hosts
from burnguard.gateway import Gateway
from burnguard.hook.handler import handle
from burnguard.setup import upgrades, wiring
from burnguard.setup.wiring import remembered
from burnguard.setup.wiring.contract import Scope
from burnguard.store.last_call import note_call
from tests.helpers import BIN, box_env, burn, burn_json
from tests.histories import Claude, Codex
from tests.hooking import payload
from tests.usage.test_older_histories import install

WIRED, CALLED, LATER = 60, 40, 20  # Minutes ago.


def ago(minutes):
    return round((time.time() - minutes * 60) * 1000)


def backdate(path, minutes):
    os.utime(path, (ago(minutes) / 1000,) * 2)


def repository(name="repo"):
    (folder := Path.home() / name).joinpath(".git").mkdir(parents=True, exist_ok=True)
    (folder / ".claude").mkdir(exist_ok=True)
    return folder


def wire(host="claude", project=False):
    for file in wiring.load(host).files(Scope(repository(), project)):
        file.path.parent.mkdir(parents=True, exist_ok=True)
        file.path.write_text(getattr(file, "text", None) or json.dumps(file.settings))
        backdate(file.path, WIRED)
    return file.path


def call(home, host="claude"):
    note_call(home, host)
    backdate(home / "called" / host, CALLED)


def work(minutes, responses=1, log=None, folder="repo", **options):
    log = log or Claude(at=ago(minutes), project=str(repository(folder)), **options)
    log.at = ago(minutes)
    for _ in range(responses):
        log.prompt()
        log.turn()
    return log


def problems(home, host="claude", **options):
    found = upgrades.problems(hosts.manifest(host), Gateway(home), Scope(repository()), **options)
    return "\n".join(check.text for check in found)


def known_session(home):
    handle("claude", payload("claude", "SessionStart", "s1", source="startup"), box_env(), str(repository()))
    call(home)


@pytest.mark.parametrize("project", [False, True])
@pytest.mark.parametrize("has_called", [False, True])
def test_a_session_that_burn_did_not_hear_of_is_reported_until_the_host_calls(home, project, has_called):
    wire(project=project)
    if has_called:
        call(home)
    work(LATER)
    assert "Claude Code ran a session" in problems(home)
    note_call(home, "claude")
    assert not problems(home)


@pytest.mark.parametrize(("responses", "is_reported"), [(1, False), (2, False), (3, True)])
def test_a_known_session_must_go_on_for_a_while_unheard(home, responses, is_reported):
    wire()
    known_session(home)
    work(LATER, responses)
    assert bool(problems(home)) == is_reported


def switched_off_in_its_project():
    (repository("other") / ".claude/settings.local.json").write_text('{"disableAllHooks": true}')
    work(LATER, 5, folder="other")


def driven_by_the_sdk():
    log = work(LATER, 0)
    log.line("user", entrypoint="sdk-py", message={"role": "user", "content": "go"})
    work(LATER, 5, log)


@pytest.mark.parametrize(
    "scene",
    [
        pytest.param(lambda: work(WIRED + 10, 5), id="before wiring"),
        pytest.param(lambda: work(LATER, 5, work(WIRED + 10)), id="open while being wired"),
        pytest.param(lambda: work(CALLED + 10, 5), id="before the last call, and restored from a backup"),
        pytest.param(lambda: work(LATER, 0).prompt(), id="no response"),
        pytest.param(lambda: work(LATER, 5, work(CALLED + 10).child("a")), id="a sub-agent"),
        pytest.param(lambda: work(LATER, 5, path=Path.home() / ".config/claude/projects/a/b.jsonl"), id="elsewhere"),
        switched_off_in_its_project,
        driven_by_the_sdk,
    ],
)
def test_no_false_alarm(home, scene):
    wire()
    call(home)
    scene()
    assert not problems(home)
    work(LATER, session="unheard")
    assert problems(home)


def test_a_session_outside_the_wired_project_or_after_an_uninstall_is_no_alarm(home):
    file = wire(project=True)
    call(home)
    work(LATER, 5, folder="other")
    assert not problems(home)
    work(LATER, 5)
    file.unlink()
    assert not problems(home)


def test_codex_is_reported_only_once_it_has_trusted_the_hooks(home):
    file = wire("codex")
    Codex(at=ago(LATER)).turn()
    assert not problems(home, "codex")
    trust = (
        f"[hooks.state.'{file}:{event}:0:0']\ntrusted_hash = 'a'\n" for event in hosts.load("codex", "hook").EVENTS
    )
    file.with_name("config.toml").write_text("".join(trust))
    assert "Codex ran a session" in problems(home, "codex")


@pytest.fixture
def program(tmp_path, monkeypatch):
    """Puts a stand-in for a host on PATH, and gives the file in which it notes each start."""
    monkeypatch.setenv("PATH", f"{tmp_path}:{BIN}:/usr/bin:/bin")

    def write(name, says):
        (tmp_path / name).write_text(f"#!/bin/sh\necho $* >> {tmp_path}/starts\n{says}\n")
        (tmp_path / name).chmod(0o755)
        return tmp_path / "starts"

    return write


@pytest.mark.parametrize(
    ("says", "is_reported"),
    [
        ("echo '2.1.358 (Claude Code)'", False),
        ("echo 1.0.3", False),
        ("echo v3.0.0-beta.1", True),
        ("echo 'claude 10.0.0'", True),
        ("echo nonsense", False),
        ("echo 'needs Node 22.1.0'; exit 1", False),
    ],
)
def test_only_a_newer_major_version_of_a_wired_host_is_reported(home, program, says, is_reported):
    starts = program("claude", says)
    assert (problems(home), starts.exists()) == ("", False)
    wire()
    assert [bool(problems(home)), bool(problems(home))] == [is_reported] * 2
    assert starts.read_text() == "--version\n"
    program("claude", "echo 4.0.0 # Upgraded")
    assert "Claude Code 4.0.0 is newer than burn knows (2.x)" in problems(home)


@pytest.mark.parametrize("package", ["claude", "@maker/claude"])
def test_a_host_from_npm_is_not_started(home, program, tmp_path, package):
    (folder := tmp_path / "node_modules" / package / "bin").mkdir(parents=True)
    (folder.parent / "package.json").write_text('{"version": "3.1.0"}')
    starts = program(f"node_modules/{package}/bin/cli.js", "echo 3.1.0")
    (tmp_path / "claude").symlink_to(folder / "cli.js")
    wire()
    assert ("3.1.0 is newer" in problems(home), starts.exists()) == (True, False)


def test_each_known_major_version_is_that_of_a_verified_one():
    for host in hosts.manifests():
        if host.newest_major is not None:
            assert host.profile.verified.split(", ")[-1].startswith(f"{host.newest_major}.")


@pytest.mark.slow
def test_doctor_fails_and_status_warns(home, program):
    def says():
        done = burn("doctor", "opencode", "--json", check=False, PATH=os.environ["PATH"])
        failed = [check["text"] for check in json.loads(done.stdout)["checks"] if check["state"] == "fail"]
        assert done.returncode == bool(failed)
        return failed, burn_json("status", PATH=os.environ["PATH"])["warnings"]

    file = wire("opencode")
    (today,) = wiring.load("opencode").files(Scope(Path.home()))  # An earlier plugin held these commands.
    file.write_text(file.read_text().replace("export default", "const earlier =") + json.dumps(today.commands))
    program("opencode", "echo 1.19.5")
    assert says() == ([], [])
    program("opencode", "echo opencode v2.2.5")
    assert says() == (["OpenCode 2 does not load the plugin of an earlier burn"], [])

    wire("opencode")
    program("opencode", "echo opencode v3.0.0")
    install("opencode-v2")
    with closing(sqlite3.connect(Path.home() / ".local/share/opencode/opencode.db")) as db, db:
        update = "UPDATE session_message SET time_updated = :at, data = json_set(data, '$.time.created', :at)"
        db.execute(update, {"at": ago(LATER)})
    failed, warnings = says()
    assert [text.split()[:3] for text in failed] == [["OpenCode", "3.0.0", "is"], ["OpenCode", "ran", "a"]]
    without_age = partial(re.sub, r"[\d.]+m ago", "")  # Time passes between the two commands.
    assert [*map(without_age, warnings)] == [f"{without_age(text)}. See `burn doctor`." for text in failed]

    (file.parents[1] / "opencode.jsonc").write_text('{"plugins": ["-burn"]} // Off for now.')
    assert says() == (["burn's plugin is switched off in ~/.config/opencode/opencode.jsonc", failed[0]], warnings[:1])


def test_what_is_remembered_of_the_settings_ends_when_they_change(home):
    home.mkdir(exist_ok=True)
    codex, scope = hosts.manifest("codex"), Scope(repository())

    def twice():
        answers = [(remembered.wired_at(codex, scope, home), remembered.warnings(codex, scope, home)) for _ in range(2)]
        assert answers[0] == answers[1]
        return bool(answers[0][0]), any("not yet trusted" in warning for warning in answers[0][1])

    assert twice() == (False, False)
    wire("codex", project=True)
    assert twice() == (True, True)
    hooks = wire("codex")
    config = hooks.with_name("config.toml")
    config.write_text(f"[hooks.state.'{hooks}:pre_model_request:0:0']\ntrusted_hash = 'a'\n")
    assert twice() == (True, False)
    config.write_text("")
    assert twice() == (True, True)
