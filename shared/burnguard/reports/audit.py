"""What the guards decided, from the journal."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Literal

from burnguard.breaker.limits import LIMITS
from burnguard.breaker.pieces import Session
from burnguard.breaker.state import decode
from burnguard.events import Finding, Joined, Record, Saved, Tool, ToolResult
from burnguard.report_base import Report
from burnguard.reports.common import local_time
from burnguard.store.journal import Damage, Journal, Position, Row

# The outcome is "limit" for a call that the guards passed and the breaker refused.
Outcome = Literal["deny", "hold", "ask", "shadow", "lifted", "warn", "saved", "limit", "allow"]
PASSED = ("limit", "allow")
TOP_RULES = 10


class SaveFigures(Report):
    cause: str
    files: int
    size: int
    commits: int
    stashes: int
    left_out: int


class AuditRow(Report):
    at: str
    session: str
    host: str
    tool: str
    decision: Outcome
    rule: str | None
    subject: str | None  # The program or the protected name.
    hash: str | None  # A keyed hash of the action.
    id: str | None  # For `burn resume`, or for `burn undo`.
    save: SaveFigures | None = None
    project: str | None = None
    command: str | None = None  # The program and its subcommand, from burn's own table.

    @property
    def what(self) -> str:
        """Such as "git stash drop", ".env" or "git show .env"."""
        if self.command and self.subject and not self.command.startswith(self.subject):
            return f"{self.command} {self.subject}"
        return self.command or self.subject or ""


class RuleCount(Report):
    rule: str
    count: int


class AuditSummary(Report):
    blocks: int  # Calls that were denied or held.
    decisions: dict[Outcome, int]  # Calls and results by their most serious ruling, except those that passed.
    block_rate: float | None  # `rated_blocks` divided by `rated_calls`.
    rated_blocks: int
    rated_calls: int
    rated_since: str | None  # Set if the calls that passed before this time have been pruned.
    top_rules: list[RuleCount]
    last_intervention: AuditRow | None
    warnings: list[str]
    saves: int = 0  # Made before destructive calls.


class Audit:
    """One pass over the journal. Pruning keeps each intervention, for its receipt, and drops the calls that passed."""

    def __init__(self, journal: Journal, since: int = 0, session: str = "") -> None:
        self._journal, self._since, self._session = journal, since, session
        self._unpruned_from: int | None = None  # The time of the first record that has not been through pruning.
        self._projects: dict[str, str] = {}  # By session.
        self.warnings: list[str] = []

    def rows(self, decisions: Iterable[str] = (), rule: str = "") -> Iterator[AuditRow]:
        """Oldest first, a row for each ruling and save.

        Calls that passed, and saves that the person was not told of, are listed only if `decisions` names them.
        """
        wanted = set(decisions)
        for record in self._records():
            if isinstance(record.event, Saved):
                if not rule and ("saved" in wanted if wanted else record.event.cause == "command"):
                    yield self._with_project(_row_of_save(record.at, record.event))
                continue
            for outcome, finding in _rulings(record):
                if (outcome in wanted if wanted else outcome not in PASSED) and _matches_rule(finding, rule):
                    yield self._with_project(_row(record, outcome, finding))

    def summary(self, rule: str = "") -> AuditSummary:
        outcomes, rules = Counter[Outcome](), Counter[str]()
        calls, rated, saves, last = 0, 0, 0, None
        for record in self._records():
            saves += isinstance(record.event, Saved) and record.event.cause == "command"
            is_unpruned = self._unpruned_from is not None and isinstance(record.event, Tool)
            calls += is_unpruned
            if found := [(o, f) for o, f in _rulings(record) if f and o not in PASSED and _matches_rule(f, rule)]:
                outcome, last = found[0][0], (record, *found[0])
                outcomes[outcome] += 1
                rated += is_unpruned and outcome in ("deny", "hold")
                rules.update({finding.limit for _, finding in found})
        checkpoint, numbers = self._journal.layout()
        header = self._journal.header(numbers[0]) if numbers else None
        pruned_to = self._unpruned_from or (header and header.created)
        return AuditSummary(
            blocks=outcomes["deny"] + outcomes["hold"],
            decisions=dict(outcomes.most_common()),
            block_rate=rated / calls if calls else None,
            rated_blocks=rated,
            rated_calls=calls,
            rated_since=local_time(pruned_to) if checkpoint and pruned_to and pruned_to > self._since else None,
            top_rules=[RuleCount(*each) for each in rules.most_common(TOP_RULES)],
            last_intervention=last and self._with_project(_row(*last)),
            warnings=self.warnings,
            saves=saves,
        )

    def _with_project(self, row: AuditRow) -> AuditRow:
        row.project = self._projects.get(row.session) or None
        return row

    def _items(self) -> Iterator[tuple[object, bool]]:
        """Everything in the journal, each with whether it comes after the checkpoint."""
        with self._journal.unpruned():
            yield from ((item, False) for item in self._journal.checkpoint())
            yield from ((item, True) for _, item in self._journal.read(Position()))

    def _records(self) -> Iterator[Record]:
        for item, is_unpruned in self._items():
            if isinstance(item, Damage):
                self.warnings.append(f"journal/{item}, so decisions may be missing")
            elif isinstance(item, Row) and item.kind == Session.KIND:  # Pruning has dropped the session's `Joined`.
                self._projects[item.session] = decode(Session, item.value).project
            elif isinstance(item, Record):
                if isinstance(item.event, Joined) and not self._projects.get(item.event.session):
                    self._projects[item.event.session] = item.event.project
                if is_unpruned and self._unpruned_from is None:
                    self._unpruned_from = item.at
                event = item.event
                judged = (item.decision and isinstance(event, Tool | ToolResult)) or isinstance(event, Saved)
                if judged and item.at >= self._since and event.session.startswith(self._session):
                    yield item


def outcome_of(finding: Finding) -> Outcome:
    if finding.refuses:
        return "hold" if finding.held else "ask" if finding.question else "deny"
    return "warn" if finding.verdict == "WARN" else "lifted" if finding.lifted else "shadow"


def _rulings(record: Record) -> list[tuple[Outcome, Finding | None]]:
    findings = record.decision.findings if record.decision else ()
    if from_guards := [finding for finding in findings if finding.limit not in LIMITS]:
        return [(outcome_of(finding), finding) for finding in from_guards]
    if findings and findings[0].refuses:
        return [("limit", findings[0])]
    return [("allow", None)] if isinstance(record.event, Tool) else []


def _matches_rule(finding: Finding | None, rule: str) -> bool:
    """A family of rules matches too: `git` matches `git.push.force`."""
    return not rule or (finding is not None and f"{finding.limit}.".startswith(f"{rule}."))


def _row_of_save(at: int, event: Saved) -> AuditRow:
    figures = SaveFigures(event.cause, event.files, event.size, event.commits, event.stashes, event.left_out)
    subject = event.program or "a prompt"
    row = AuditRow(local_time(at), event.session, event.host, "", "saved", None, subject, None, event.save, figures)
    row.command = event.program or None
    return row


def _row(record: Record, outcome: Outcome, finding: Finding | None) -> AuditRow:
    event, finding = record.event, finding or Finding("", "OK")
    assert isinstance(event, Tool | ToolResult) and record.decision
    return AuditRow(
        local_time(record.at),
        event.session,
        event.host,
        event.name if isinstance(event, Tool) else "",
        outcome,
        finding.limit or None,
        finding.subject or None,
        finding.digest or event.digest or None,
        record.decision.id or None,
        command=finding.command or None,
    )
