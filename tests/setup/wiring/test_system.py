"""`burn init --system`, `burn uninstall --system` and what `burn doctor` makes of the administrator's settings."""

import json
import os
import stat
import sys
import tomllib
from pathlib import Path

import pytest
from click.testing import CliRunner

from burnguard import hosts
from burnguard.commands import init, uninstall
from burnguard.errors import BurnError
from burnguard.gateway import Gateway
from burnguard.setup import wiring
from burnguard.setup.doctor.host import HostChecks
from burnguard.setup.wiring import contract
from burnguard.setup.wiring.contract import Scope

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it spells out the paths that Linux has")
MANAGED = [name for name in hosts.HOSTS if wiring.load(name).system_files(Scope(Path(), system=True))]


@pytest.fixture
def root(tmp_path, system, monkeypatch):
    (folder := tmp_path / "root").mkdir()
    monkeypatch.setattr(contract, "SYSTEM_ROOT", folder)
    return folder


def run(command, *args, code=0):
    done = CliRunner().invoke(command.command, args)
    if isinstance(done.exception, BurnError):
        raise done.exception
    assert done.exit_code == code, (done.output, done.exception)
    return done


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else json.dumps(content).encode())
    return path


def checks(host, state):
    found = HostChecks(host, Gateway(), Scope(Path.home(), files_only=True)).checks_of_settings()
    return " ".join(check.text for check in found if check.state == state)


@pytest.mark.parametrize("host", MANAGED)
def test_every_user_can_read_what_is_written_and_uninstall_leaves_nothing(root, home, tmp_path, host):
    before = os.umask(0o077)
    try:
        run(init, host, "--system", "--write")
    finally:
        os.umask(before)
    made = [*root.rglob("*"), tmp_path / "etc-burn"]
    assert {stat.S_IMODE(path.stat().st_mode) for path in made} == {0o644, 0o755}
    assert "already wired" in run(init, host, "--system", "--write").output
    assert str(root) in checks(host, "ok")
    if os.getuid() == 0:  # Copilot CLI reads only root's files.
        assert not checks(host, "fail") + checks(host, "warn")
    assert "still run burn" in run(uninstall).output
    run(uninstall, "--system")
    assert list(tmp_path.rglob("*")) == [root]
    assert not home.exists()


def test_without_write_it_only_prints(root):
    assert "hooks = true" in run(init, "codex", "--system").stdout
    assert json.loads(run(init, "claude", "--system").stdout)["hooks"]
    assert not list(root.iterdir())


@pytest.mark.parametrize("args", [("hermes",), ("claude", "--enforce")])
def test_what_cannot_be_done_for_every_user_is_an_error(root, args):
    with pytest.raises(BurnError, match="administrator's"):
        run(init, *args, "--system", "--write")


@pytest.mark.parametrize(
    "text",
    [
        "",
        '# Ours\nallowed_sandbox_modes = ["read-only"]  # why\n',
        'a = 1\r\n\r\n[rules]\r\nb = "c"',
        "[features]\nother = false  # why\n\n[rules]\nb = 1\n",
        "[features]\nhooks = true\n",
        "features.other = true\n",
        "[features]\nother = true",
        "[features]\r\nother = true",
        "features.other = true",
        "features = { other = true }\n",
    ],
)
def test_codexs_requirements_get_the_pin_and_come_back_as_they_were(root, text):
    path = put(root / "etc/codex/requirements.toml", text)
    run(init, "codex", "--system", "--write")
    had, has = tomllib.loads(text), tomllib.loads(path.read_text())
    assert has == had | {"features": had.get("features", {}) | {"hooks": True}}
    run(uninstall, "codex", "--system")
    assert path.read_bytes() == text.encode()


def test_requirements_that_switch_hooks_off_are_left_alone(root):
    put(root / "etc/codex/requirements.toml", "[features]\nhooks = false\n")
    assert "features.hooks" in run(init, "codex", "--system", "--write", code=1).output
    assert not (root / "etc/codex/hooks.json").exists()


def test_the_wiring_fails_closed_by_the_administrators_policy_alone(root, home, system):
    put(home / "burn-policy.json", {"failureMode": "closed"})
    assert "onFailure" not in run(init, "claude", "--system").stdout
    system(failureMode="closed")
    assert "onFailure" in run(init, "claude", "--system").stdout


@pytest.mark.parametrize("name", ["managed-settings.json", "managed-settings.d/90-ours.json"])
def test_hooks_that_were_pasted_into_managed_settings_count_and_are_kept_where_they_are(root, name):
    settings = json.loads(run(init, "claude").stdout) | {"allowManagedHooksOnly": True}
    path = put(root / "etc/claude-code" / name, settings)
    put(Path.home() / ".claude/settings.json", {"disableAllHooks": True})
    assert (checks("claude", "ok"), checks("claude", "fail")) == (f"wired in {path}", "")
    assert "CLAUDE_CODE_SHELL_PREFIX" in checks("claude", "warn")
    run(init, "claude", "--system", "--write")
    assert [each for each in root.rglob("*") if each.is_file()] == [path]
    assert not checks("claude", "warn")


def test_an_administrators_own_shell_prefix_stays(root):
    put(root / "etc/claude-code/managed-settings.json", {"env": {"CLAUDE_CODE_SHELL_PREFIX": "/opt/audit"}})
    assert "env" not in json.loads(run(init, "claude", "--system").stdout)


@pytest.mark.parametrize(
    ("host", "level", "name", "content", "words"),
    [
        ("claude", (), "claude-code/managed-settings.json", {"allowManagedHooksOnly": True}, "only managed"),
        ("claude", (), "claude-code/managed-settings.d/1.json", {"allowManagedHooksOnly": True}, "only managed"),
        ("claude", ("--system",), "claude-code/managed-settings.d/9.json", {"disableAllHooks": True}, "disableAll"),
        ("codex", (), "codex/requirements.toml", "allow_managed_hooks_only = true", "only managed"),
        ("codex", ("--system",), "codex/requirements.toml", "[features]\nhooks = false", "switched off"),
    ],
)
def test_doctor_fails_where_the_administrators_settings_switch_burn_off(root, host, level, name, content, words):
    run(init, host, "--write", *level)
    put(root / "etc" / name, content)
    assert words in checks(host, "fail")


def test_codex_without_its_pin_works_until_the_user_switches_hooks_off(root):
    run(init, "codex", "--system", "--write")
    config = put(Path.home() / ".codex/config.toml", "[features]\nhooks = false")
    assert not checks("codex", "fail")
    (root / "etc/codex/requirements.toml").unlink()
    assert "switched off" in checks("codex", "fail")
    config.unlink()
    assert not checks("codex", "fail")
    assert "does not pin" in checks("codex", "warn")


def test_codexs_hooks_may_stand_in_its_requirements(root):
    import tomlkit

    path = put(root / "etc/codex/requirements.toml", "a = 1\n" + tomlkit.dumps(json.loads(run(init, "codex").stdout)))
    assert (checks("codex", "ok"), checks("codex", "fail")) == (f"wired in {path}", "")
    run(init, "codex", "--system", "--write")
    assert not checks("codex", "warn")
    run(uninstall, "--system")
    assert tomllib.loads(path.read_text()) == {"a": 1}
