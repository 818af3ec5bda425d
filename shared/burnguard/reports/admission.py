"""Whether a session's next work would be refused. A new session is tried out on a private copy of the state."""

from msgspec.structs import replace

from burnguard import cards
from burnguard import events as e
from burnguard.breaker import chains
from burnguard.breaker.pieces import HeadlessChains
from burnguard.breaker.standing import standing
from burnguard.breaker.state import State
from burnguard.gateway import Gateway
from burnguard.gateway.batch import Batch
from burnguard.gateway.status import current_context, read_current
from burnguard.guards.project import project_path
from burnguard.report_base import Report
from burnguard.reports.stops import session_named

_COVERAGE = e.Coverage("authoritative", "authoritative", "authoritative", prompts=True)


class Check(Report):
    refused: bool
    reasons: list[str]
    resume: str | None  # The command that lets the work go on.


def check(gateway: Gateway, root: str, session: str = "", job: str = "") -> Check:
    """How the session with this name stands or, with no name, how a new one would."""
    decision = _known_session(gateway, session) if session else _new_session(gateway, root, job)
    refusals = [finding for finding in decision.findings if finding.refuses]
    if not decision.blocked:
        return Check(False, [], None)
    line = cards.way_out(decision)
    if not decision.id and line != cards.RESUME_ALL:
        line = "burn resume --all --for 30m"  # There is no session yet for which a limit could be lifted.
    return Check(True, [cards.headline(finding) for finding in refusals], line)


def _known_session(gateway: Gateway, name: str) -> e.Decision:
    id, policy = session_named(gateway, name), gateway.policy()
    decision = read_current(gateway, lambda state: standing(current_context(state, id, policy, gateway.clock())))
    return replace(decision, id=id)


def _new_session(gateway: Gateway, root: str, job: str) -> e.Decision:
    """The decision on a first prompt in a project. Its text is unknown, so it is tried as that of each running chain.

    The decision's id is one that `burn resume` takes, or empty if there is none.
    """
    policy, now, id = gateway.policy(root), gateway.clock(), e.new_id()
    project = gateway.digest(project_path(root)) if gateway.journal.folder.exists() else ""

    def ask(state: State) -> e.Decision:
        # It signs nothing. A batch with no signer would overlook a one-time override.
        batch = Batch(state, policy, now, lambda *_: b"")
        batch.run([e.Joined(_COVERAGE, job=job, session=id), e.SessionStart(session=id)])
        by_prompt = (state.get(HeadlessChains, "", project) or HeadlessChains()).by_prompt
        running = {prompt: c.last_session for prompt, c in by_prompt.items() if not chains.has_lapsed(c, now)}
        for prompt, last_session in {"": "", **running}.items():
            decision = batch.run([e.Prompt(project=project * bool(prompt), headless=prompt, session=id)])
            if decision.blocked:
                return replace(decision, id=last_session)
        return decision

    return read_current(gateway, ask)
