"""The kill campaign on a machine that is in a team. It takes `KILLS` and `KILLS_SEED` too."""

import sys

import pytest

from burnguard import events as e
from burnguard.gateway import Gateway
from tests.faults.test_kills import run_and_check
from tests.real import postgres, teams


@pytest.mark.skipif(sys.platform != "linux", reason="it aims by /proc")
def test_after_kills_the_database_has_what_the_machine_counted(home):
    with postgres.server() as server, teams.team(server, home.parent) as team:
        team.admin("budget", "--day", "100000")
        machine = team.machine(user=home.parent)
        run_and_check(home, team.url("alice"))
        machine.status()
        leases = sum(isinstance(record.event, e.Leased) for record in Gateway().journal.records())
        print(f"{leases} leases, ${machine.counted:.2f}")
        assert leases > 1
        assert team.total == pytest.approx(machine.counted)
        assert team.total > 0
        assert team.ask("select machine from burn.machine_status") == [(machine.member.machine,)]
