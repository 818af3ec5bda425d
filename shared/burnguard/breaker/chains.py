"""Chains of headless sessions, such as a shell loop starts. The sessions of a chain share one `unattended` count.

A chain holds the sessions of one project that were given the same prompt. It lapses ten minutes after the last work
that was let through, and the next such session then counts from zero. These functions run in the fold.
"""

from burnguard import events as e
from burnguard.breaker.pieces import ChainLink, Charge, HeadlessChain, HeadlessChains, Job, Session
from burnguard.breaker.state import State

GAP_MS = 10 * e.MINUTE
MAX_CHAINS = 256  # In one project. The one that was started or joined longest ago makes room.


def chain_of(state: State, session: Session) -> HeadlessChain | None:
    link = session.chain
    project = link and state.get(HeadlessChains, "", link.project)
    return project.by_prompt.get(link.prompt) if link and project else None


def edit_chain_of(state: State, session: Session) -> HeadlessChain | None:
    if session.chain and chain_of(state, session):
        return state.edit(HeadlessChains, "", session.chain.project).by_prompt[session.chain.prompt]
    return None


def has_lapsed(chain: HeadlessChain, now: int) -> bool:
    return abs(now - chain.active_at) > GAP_MS  # The clock may have been set back.


def shared_spend(state: State, session: Session, now: int) -> tuple[int, int]:
    """The nanodollars that the session's chain has spent, and how many sessions have spent them."""
    link, chain = session.chain, chain_of(state, session)
    if not (link and chain):
        return 0, 0
    is_older = link.generation != chain.generation
    if link.ended and (is_older or has_lapsed(chain, now)):
        return 0, 0
    if is_older:
        return chain.nanos + chain.lapsed_nanos, chain.sessions + chain.lapsed_sessions
    return chain.nanos, chain.sessions


def note_prompt(state: State, session: Session, prompt: e.Prompt, now: int) -> None:
    """A headless prompt puts its session into a chain. A person's clears every chain of the project."""
    if prompt.agent or not prompt.project:
        return
    if prompt.headless:
        # What the host itself sends into a session, such as a task's notification, does not take it out of its chain.
        if prompt.person or session.chain is None or session.chain.ended:
            _join(state, session, prompt, now)
    elif prompt.person:
        session.chain = None
        if state.get(HeadlessChains, "", prompt.project):
            for chain in state.edit(HeadlessChains, "", prompt.project).by_prompt.values():
                clear(chain)


def clear(chain: HeadlessChain) -> None:
    chain.nanos = chain.sessions = chain.lapsed_nanos = chain.lapsed_sessions = chain.announced = 0


def add_spend(state: State, session: Session, charge: Charge, nanos: int) -> None:
    if not (nanos and session.chain):
        return
    job = state.get(Job, "", charge.job) if charge.job else None
    if job and job.allowance.nanos is not None:
        return  # A person has allowed these dollars, so they must not stop the runs that come after the job.
    if chain := edit_chain_of(state, session):
        chain.nanos = max(0, chain.nanos + nanos)  # What is taken back may be from before the chain was cleared.
        if not session.chain.refused:
            chain.active_at = max(chain.active_at, charge.at)


def note_decision(state: State, session: Session, record: e.Record, finding: e.Finding | None) -> None:
    """Work that is let through keeps a chain going. A refusal does not, or a loop would stay stopped for ever."""
    if not ((link := session.chain) and (chain := edit_chain_of(state, session))):
        return
    if not record.decision or isinstance(record.event, e.SessionStart):
        return
    link.refused = record.decision.blocked
    if finding and is_shared(chain, session):
        chain.announced = max(finding.level, 0 if finding.lifted else chain.announced)
    if not link.refused:
        _note_activity(link, chain, record.at)


def note_end(state: State, session: Session, event: e.SessionEnd, now: int) -> None:
    if (link := session.chain) and not link.ended and (chain := edit_chain_of(state, session)):
        link.ended = True
        if not link.refused:
            _note_activity(link, chain, now)


def is_shared(chain: HeadlessChain, session: Session) -> bool:
    """Whether the chain's count is the session's figure. After the chain was cleared, its own may be higher."""
    return chain.nanos >= session.unattended_nanos


def forget(state: State, before: int) -> None:
    for _, name, project in list(state.all(HeadlessChains)):
        if all(chain.active_at < before for chain in project.by_prompt.values()):
            state.drop(HeadlessChains, "", name)


def _join(state: State, session: Session, prompt: e.Prompt, now: int) -> None:
    chains = state.edit(HeadlessChains, "", prompt.project).by_prompt
    chain = chains[prompt.headless] = chains.pop(prompt.headless, HeadlessChain())
    if len(chains) > MAX_CHAINS:
        del chains[next(iter(chains))]
    if has_lapsed(chain, now) and (chain.nanos or chain.sessions):
        lapsed = chain.nanos, chain.sessions
        clear(chain)
        chain.lapsed_nanos, chain.lapsed_sessions = lapsed
        chain.generation += 1
    chain.last_session = prompt.session
    session.chain = ChainLink(prompt.project, prompt.headless, chain.generation)


def _note_activity(link: ChainLink, chain: HeadlessChain, now: int) -> None:
    chain.active_at = now
    if link.generation != chain.generation:
        # The session was only silent, as in a long test run. It overlaps the new ones, so the chain never lapsed.
        chain.nanos, chain.sessions = chain.nanos + chain.lapsed_nanos, chain.sessions + chain.lapsed_sessions
        chain.lapsed_nanos = chain.lapsed_sessions = 0
        link.generation = chain.generation
    if not link.counted:
        link.counted = True
        chain.sessions += 1
