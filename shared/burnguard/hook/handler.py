"""The one handler: a host's payload in, one batch through the gateway, the host's reply out."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from msgspec.structs import replace

from burnguard import cards
from burnguard import events as e
from burnguard.breaker.pieces import Session
from burnguard.errors import BurnError
from burnguard.gateway import Gateway
from burnguard.guards.action import Ruling
from burnguard.guards.project import checkout, project_root
from burnguard.hook.contract import Answer, Hook, Named, Reply, Request, ToolUse, load_host
from burnguard.hook.transcripts import Transcript
from burnguard.policy import Policy
from burnguard.store import error_log
from burnguard.store.last_call import note_call
from burnguard.text import plain
from burnguard.tool_calls import payloads, tools

_unseen: dict[str, list[str]] = {}  # The last cards of each session that the person has not been shown.
_unheard: dict[str, list[str]] = {}  # Likewise for each agent.


def handle(
    host: str,
    payload: bytes,
    env: Mapping[str, str],
    cwd: str,
    args: Sequence[str] = (),
    gateway: Gateway | None = None,
) -> Reply:
    """Handle one hook event in this process. The gateway is by default the one that `env` names."""
    return serve(host, Request.of(payload, env, cwd, args, gateway))


def serve(name: str, request: Request) -> Reply:
    """Whatever the payload, this gives a reply that the host accepts."""
    host, event, hook = load_host(name), "", None
    payload, faults = dict[str, object](), list[str]()
    with noting(request.gateway, faults, "the hook's input was not understood"):
        payload = payloads.parse(request.payload)
        sender = host.sender(payload, request)
        if sender is None:
            return host.reply("", Answer())
        host = load_host(sender or name)
        note_call(request.gateway.home, host.NAME)
        named = host.event(payload, request)
        if not named or not isinstance(named, str):
            raise ValueError("it names no event")
        hook = host.read(event := named, payload, request)
    if hook is None and not faults:
        return host.reply(event, Answer())
    event = event or next(iter(request.args), "") or payloads.named_event(request.payload)
    if hook is None and event == host.GATES[0] and (session := payloads.named_session(payload, request.payload)):
        hook = Hook(session, tool=ToolUse("", None), coverage=e.Coverage())  # Some tool is about to run.
    event = event or host.GATES[0]
    gate = event in host.GATES
    if hook:
        with noting(request.gateway, faults, "the hook failed"):
            return host.reply(event, decide(host, hook, gate, request, faults))
    policy = request.gateway.policy(checkout(request.cwd))
    return host.reply(event, _words(_with_fault(e.Decision(), faults[0], gate, policy), (), gate))


def decide(host: Named, hook: Hook, gate: bool, request: Request, faults: list[str]) -> Answer:
    """Whatever fails on the way, the breaker still decides on the rest: a STOP must hold."""
    gateway = request.gateway
    cwd = os.path.join(request.cwd, hook.cwd) if _is_path(hook.cwd) else request.cwd
    root = checkout(hook.project if _is_path(hook.project) else cwd)
    policy = gateway.policy(root)
    session = hook.session or f"{host.NAME}-unattributed"
    events, rulings, news = list(hook.events), list[Ruling](), None
    if hook.transcript:
        with noting(request.gateway, faults, "the transcript could not be read"):
            transcript = Transcript(host.NAME, session, root, hook, request)
            events = [transcript.placed(event) if isinstance(event, e.AgentStart) else event for event in events]
            news = transcript.news()
            if hook.remind:
                transcript.prepare()
    if hook.tool:
        events.append(e.ToolResult() if hook.tool.done else e.Tool(agent=hook.agent))
        with noting(request.gateway, faults, "a guard failed"):
            events[-1], rulings = tools.examine(hook.tool, hook.agent, cwd, policy, request)
    submit: Callable[[list[e.AnyEvent], str], e.Decision] = gateway.submit
    if policy.guards.actions and hook.tool and isinstance(tool := events[-1], e.Tool):
        with noting(request.gateway, faults, "guards.actions failed"):
            from burnguard.tool_calls.intents import apply_rules

            events[-1], submit = apply_rules(tool, hook.tool, rulings, session, cwd, policy, request)
    joined = e.Joined(
        coverage=hook.coverage or host.COVERAGE,
        project=os.path.basename(project_root(root)),
        unattributed=not hook.session,
        job=request.env.get("BURN_RUN", "")[:100],
    )
    batch = [replace(it, session=session, host=host.NAME, id=_id(it, hook, request)) for it in (joined, *events)]
    after = 1 + any(isinstance(event, e.SessionStart) for event in events)  # Usage from before a start is backlog.
    if news:
        with noting(request.gateway, faults, "the transcript could not be read"):
            news = transcript.caught_up(news, batch[:after])
        batch[after:after] = news.events
    decision = submit(batch, root)
    if news and not decision.fault:
        transcript.recorded(news)
    if faults:
        decision = _with_fault(decision, faults[0], gate, policy)
    answer = _words(decision, rulings, gate)
    if hook.remind or (news and any(isinstance(event, e.Compaction) for event in news.events)):
        answer = replace(answer, model=_lines(answer.model, _reminder(gateway, session, policy)))
    if news and not (hook.unseen or answer.refuse or any(isinstance(event, e.SessionEnd) for event in events)):
        answer = replace(answer, person=_lines(answer.person, transcript.advisor.take()))
    return _carry_over(answer, f"{gateway.home} {session}", hook)


def _is_path(text: str) -> bool:
    return 0 < len(text) <= 4096 and "\0" not in text


def _id(event: e.AnyEvent, hook: Hook, request: Request) -> str:
    id = event.id or hook.id or request.id
    # Local models use a call id again, and another call must not get the first one's verdict.
    return f"{id} {event.agent} {event.digest}" if isinstance(event, e.Tool | e.ToolResult) else id


def _carry_over(answer: Answer, session: str, hook: Hook) -> Answer:
    """Only a process that outlives the hook can do this. Without one, `burn blocks` still has it all."""
    if not hook.unheard:
        answer = replace(answer, model=_lines(*_unheard.pop(f"{session} {hook.agent}", ()), answer.model))
    elif answer.model and not answer.refuse:
        _keep(_unheard, f"{session} {hook.agent}", answer.model)
    if hook.unseen and answer.person and not answer.ask:
        _keep(_unseen, session, answer.person)
    elif hook.settles and not hook.unseen and (missed := _unseen.pop(session, None)):
        return replace(answer, person=_lines(answer.person, "burn said to sub-agents:", *missed))
    return answer


def _keep(waiting: dict[str, list[str]], name: str, text: str) -> None:
    waiting[name] = [*waiting.pop(name, [])[-2:], text]
    for oldest in list(waiting)[:-100]:
        waiting.pop(oldest, None)


def _words(decision: e.Decision, rulings: Sequence[Ruling], gate: bool) -> Answer:
    if not decision.speak:
        return Answer()
    refuse, refusals = decision.blocked and gate, [f for f in decision.findings if f.refuses]
    if refuse and refusals and all(finding.question for finding in refusals):
        question = _lines(*(f"burn asks, by rule {r.rule}: {plain(r.reason)}" for r in rulings if r.answer == "ask"))
        return Answer(refuse=True, ask=True, person=question, model=cards.for_model(decision, rulings))
    person, model = cards.card(decision, rulings), cards.for_model(decision, rulings)
    return Answer(refuse, end_turn=refuse and decision.end_turn, person=person, model=model, decision=decision)


def _with_fault(decision: e.Decision, fault: str, gate: bool, policy: Policy) -> e.Decision:
    if gate and policy.failure_mode == "closed" and not decision.blocked:
        return e.Decision("STOP", blocked=True, fault=fault)
    return decision if decision.blocked and gate else replace(decision, fault=decision.fault or fault)


def _reminder(gateway: Gateway, session: str, policy: Policy) -> str:
    from burnguard.guards.reminder import reminder

    try:
        denials = gateway.read(lambda state: (state.get(Session, session) or Session()).denials)
    except (BurnError, OSError):
        denials = 0
    return reminder(policy, denials)


def _lines(*lines: str) -> str:
    return "\n".join(filter(None, lines))


@contextmanager
def noting(gateway: Gateway, faults: list[str], what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        error_log.record(gateway.home, error, f"a hook: {what}")
        cause = str(error) if isinstance(error, BurnError | OSError | ValueError) else type(error).__name__
        faults.append(f"{what} ({cause[:200]})")
