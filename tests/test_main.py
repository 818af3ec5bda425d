import os
import subprocess
import sys

import pytest

from burnguard.gateway import Gateway
from tests.helpers import box_env, burn, logged_errors, write_policy
from tests.histories import Claude


def test_a_hook_does_not_wait_for_click():
    done = burn("hook", "cursor", input='{"hook_event_name": "stop"}', PYTHONPROFILEIMPORTTIME="1", BURN_NO_WORKER="1")
    imported = [line.split("|")[-1].strip() for line in done.stderr.splitlines()]
    assert (done.stdout, "relay" in imported, "click" in imported) == ("{}", True, False)


@pytest.mark.parametrize("name", ["relay", "relay_cold", "../hooks/claude", "nobody"])
def test_only_a_host_has_a_hook(name):
    done = burn("hook", name, check=False)
    assert (done.returncode, "is not a host" in done.stderr) == (1, True)


def test_a_command_that_crashes_names_its_log_entry_and_so_does_doctor(home):
    code = "from burnguard import commands, gateway; del gateway.Gateway.read; commands.main()"
    done = subprocess.run([sys.executable, "-c", code, "status"], env=box_env(), capture_output=True, text=True)
    [entry] = (home / "errors").iterdir()
    assert (done.returncode, "AttributeError" in done.stderr, str(entry) in done.stderr) == (70, True, True)
    assert "burnguard.reports.status" in logged_errors(home)[0]
    assert entry.name in burn("doctor", check=False).stdout
    os.utime(entry, (0, 0))
    assert entry.name not in burn("doctor", check=False).stdout


@pytest.mark.parametrize("has_journal", [False, True])
def test_usage_loads_neither_the_gateway_nor_the_breaker_while_only_transcripts_change(home, has_journal):
    log = Claude("s")
    if has_journal:
        write_policy(home, mode="enforce")
        Gateway(home).record()
        burn("usage")
    log.turn()
    code = "import sys, burnguard.commands\ntry: burnguard.commands.main()\nfinally: print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code, "usage"], env=box_env(), capture_output=True, text=True)
    loaded = {"burnguard.report_base", "burnguard.gateway", "burnguard.breaker"}.intersection(done.stdout.split())
    assert (done.returncode, loaded) == (0, {"burnguard.report_base"})
