import pytest
from msgspec.structs import replace

from burnguard import fault_rule
from burnguard.events import Decision, Finding
from burnguard.policy import Policy

OK = Decision()
DENIED = Decision("STOP", True, (Finding("rule", "STOP", enforced=True),), id="abc")
HELD = Decision("STOP", True, (Finding("rule", "STOP", enforced=True, held=True),), id="abc")
PASSED, REFUSED = Decision(fault="broken"), Decision("STOP", True, fault="broken")


def unrecorded(decision):
    return replace(decision, id="", fault="broken")


@pytest.mark.parametrize(
    ("decision", "fault", "options", "when_open", "when_closed"),
    [
        (OK, "", {"always_refuse": True}, OK, OK),
        (OK, "broken", {}, PASSED, REFUSED),
        (unrecorded(OK), "", {}, PASSED, REFUSED),
        (OK, "broken", {"always_refuse": True}, REFUSED, REFUSED),
        (OK, "broken", {"refusable": False, "always_refuse": True}, PASSED, PASSED),
        (DENIED, "broken", {}, DENIED, DENIED),
        (unrecorded(DENIED), "", {}, unrecorded(DENIED), unrecorded(DENIED)),
        (HELD, "broken", {}, HELD, HELD),
        (unrecorded(HELD), "", {}, REFUSED, REFUSED),
    ],
)
def test_the_decision_that_stands(decision, fault, options, when_open, when_closed):
    for mode, expected in (("open", when_open), ("closed", when_closed)):
        policy = Policy(failure_mode=mode)
        assert fault_rule.apply(decision, policy, fault, **options) == expected
        assert fault_rule.apply(expected, policy, fault, **options) == expected, "a second door changes nothing"
