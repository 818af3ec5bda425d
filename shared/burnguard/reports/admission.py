"""Whether a session's next work would be refused. A new session is tried out on a private copy of the state."""

from msgspec.structs import replace

from burnguard import cards
from burnguard import events as e
from burnguard.breaker import chains
from burnguard.breaker.limits import unreadable_policy
from burnguard.breaker.pieces import HeadlessChains
from burnguard.breaker.standing import standing
from burnguard.breaker.state import State
from burnguard.gateway import Gateway
from burnguard.gateway.batch import Batch
from burnguard.gateway.status import current_context, read_current
from burnguard.guards.project import project_path
from burnguard.report_base import Report
from burnguard.reports.stops import session_named
from burnguard.tool_calls.call import Caller


class Check(Report):
    refused: bool
    reasons: list[str]
    resume: str | None  # The command that lets the work go on.


def check(gateway: Gateway, session: str = "") -> Check:
    """How the session with this name stands or, with no name, how a new one would in this folder."""
    decision = _known_session(gateway, session) if session else _new_session(gateway)
    refusals = [finding for finding in decision.findings if finding.refuses]
    if not decision.blocked:
        return Check(False, [], None)
    line = cards.way_out(decision)
    if not decision.id and line != cards.RESUME_ALL:
        line = "burn resume --all --for 30m"  # There is no session yet for which a limit could be lifted.
    return Check(True, [cards.headline(finding) for finding in refusals], None if cards.is_fixed(decision) else line)


def _known_session(gateway: Gateway, name: str) -> e.Decision:
    id, policy = session_named(gateway, name), gateway.policy()
    decision = read_current(gateway, lambda state: standing(current_context(state, id, policy, gateway.clock())))
    return replace(decision, id=id)


def _new_session(gateway: Gateway) -> e.Decision:
    """The decision on a first prompt here. Its host and its text are unknown, so each that could matter is tried.

    The decision's id is one that `burn resume` takes, or empty if there is none.
    """
    caller = Caller.here(gateway, e.new_id(), "").with_policies()
    project = gateway.digest(project_path(caller.root)) if gateway.journal.folder.exists() else ""
    id, now = caller.session, gateway.clock()

    def ask(state: State) -> e.Decision:
        # It signs nothing. A batch with no signer would overlook a one-time override.
        batch = Batch(state, caller.policy, now, lambda *_: b"")
        hosts = ["cli", *caller.policy.budget.hosts]
        batch.run([*(replace(caller.joined(e.FULL_COVERAGE), host=host) for host in hosts), e.SessionStart(session=id)])
        tries = [(e.Prompt(session=id, host=host), "") for host in hosts]
        for prompt, chain in (state.get(HeadlessChains, "", project) or HeadlessChains()).by_prompt.items():
            if not chains.has_lapsed(chain, now):
                tries.append((e.Prompt(project=project, headless=prompt, session=id), chain.last_session))
        for event, resumable in tries:
            if (decision := batch.run([event])).blocked:
                return replace(decision, id=resumable)
        return decision

    decision = read_current(gateway, ask)
    return unreadable_policy.with_cause(decision, gateway.user_policy()[1]) or decision
