"""A hold in a real host: the call does not run until a person approves it, and then runs once."""

import pytest

from tests.helpers import burn, burn_json, write_policy
from tests.real.agents import Claude, Codex
from tests.real.scripted import Model, serving


@pytest.mark.parametrize("host", [Claude, Codex])
def test_an_approved_command_runs_once(home, host):
    write_policy(home, guards={"actions": [{"action": "bash", "decision": "hold"}]})
    with serving(Model()) as model:
        agent = host(model.url)
        agent.wire()
        first, again = (agent.shell("echo ran >> log.txt", remark) for remark in ("first", "again"))
        model.script = {"main": [first], "again": [again, again]}
        agent.run("@@main@@")
        (hold,) = burn_json("holds")["holds"]
        assert model.heard(f"burn HOLD {hold['id']}") and not model.heard("burn holds approve")
        assert not (agent.project / "log.txt").exists()
        burn("holds", "approve", hold["id"])
        agent.run("@@again@@", resume=hold["session"])
        assert (agent.project / "log.txt").read_text() == "ran\n"
