"""Would burn really fire? Each check says what it found and, if that is wrong, the fix."""

from collections.abc import Iterator, Sequence

from burnguard import hosts
from burnguard.gateway import Gateway
from burnguard.report_base import Report
from burnguard.setup import upgrades, wiring
from burnguard.setup.doctor import state
from burnguard.setup.doctor.host import HostChecks
from burnguard.setup.doctor.limits import limits
from burnguard.setup.doctor.prices import prices
from burnguard.setup.doctor.team_budget import team_budget
from burnguard.setup.wiring.contract import Check, Scope


class CheckResult(Report):
    subject: str  # A part of burn, or a host's name.
    state: str  # ok, warn or fail.
    text: str
    fix: str


class Diagnosis(Report):
    ok: bool
    checks: list[CheckResult]


def doctor(gateway: Gateway, scope: Scope, names: Sequence[str] = (), *, require_enforce: bool = False) -> Diagnosis:
    """A host that the user names must be wired. Any other may be left unwired, but must work if it is wired."""
    found = [
        *(("policy", check) for check in state.policy(gateway, scope, require_enforce)),
        *(("store", check) for check in state.store(gateway)),
        *(("prices", check) for check in prices(gateway)),
        *(("team", check) for check in team_budget(gateway)),
        ("key", state.key(gateway)),
        ("worker", state.workers(gateway)),
        *_hosts(gateway, scope, names),
        *(("limits", check) for check in limits(gateway)),
        *(("errors", check) for check in state.errors(gateway)),
    ]
    checks = [CheckResult(subject, *check) for subject, check in found]
    return Diagnosis(all(check.state != "fail" for check in checks), checks)


def _hosts(gateway: Gateway, scope: Scope, names: Sequence[str]) -> Iterator[tuple[str, Check]]:
    everyone = [HostChecks(name, gateway, scope) for name in names or hosts.HOSTS]
    for host in everyone:
        if host.is_wired:
            yield from ((host.name, check) for check in host.checks())
            problems = upgrades.problems(hosts.manifest(host.name), gateway, scope, ask_again=True)
            yield from ((host.name, check) for check in problems)
        elif names or wiring.is_installed(host.name):
            yield host.name, Check("fail" if names else "warn", "not wired", f"burn init {host.name} --write")
    if not names and not any(host.is_wired for host in everyone):
        if state.has_seen_other_doors(gateway):
            yield "hosts", Check("ok", "none is wired; sessions come through the proxy or the Python API")
        else:
            yield "hosts", Check("fail", "none is wired, so nothing reaches burn", "burn init, or burn proxy")
