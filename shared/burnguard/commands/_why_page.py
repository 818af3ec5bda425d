"""`burn why --html`: one page, with no script and nothing to fetch."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from itertools import batched
from math import ceil, floor, log10
from pathlib import Path
from typing import NamedTuple

from burnguard.reports.attribution import BUCKETS, AttributedTurn
from burnguard.reports.common import ASSUMED_PRICES, has_journal, local_time, money, short_time
from burnguard.reports.why import WhyReport
from burnguard.text import count, plain
from burnguard.usage.rewrites import is_rewrite

_MOST_BARS = 300
_WIDTH, _LEFT, _TOP, _HEIGHT = 960, 56, 62, 260
_MARKS = {"stop": ("■", "STOP"), "rewrite": ("▲", "Rewrite"), "compaction": ("◆", "Compaction")}
_STYLE = """
:root { color-scheme: light dark; --page: #fff; --ink: #1c1e21; --faint: #5d646d; --line: #e1e4e8; --stop: #c4161c;
  --b0: #6f6550; --b1: #86b6e2; --b2: #c2559b; --b3: #1f9a83; --b4: #e8a317; --b5: #8a63d2; --b6: #dd5a2c;
  --b7: #7fb53a; --b8: #9aa0a6 }
@media (prefers-color-scheme: dark) { :root { --page: #15171a; --ink: #e7e9ec; --faint: #9ea5ae; --line: #30353b;
  --stop: #ff6b6b; --b0: #c4b89e; --b1: #3f73a6; --b2: #e07bbd; --b3: #35bda3; --b5: #a988ea; --b8: #747b83 } }
body { margin: 0 auto; padding: 24px; max-width: 960px; background: var(--page); color: var(--ink);
  font: 15px/1.5 system-ui, sans-serif; overflow-wrap: anywhere }
h1 { font-size: 26px; margin: 0 } h2 { font-size: 17px; margin: 32px 0 8px }
.faint, th { color: var(--faint) } .next { border-left: 3px solid var(--b4); padding: 4px 12px; margin: 20px 0 }
table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: 5px 0 5px 16px; text-align: right; border-bottom: 1px solid var(--line); white-space: nowrap }
th { font-weight: 500 } tr > :first-child { text-align: left; padding-left: 0; white-space: normal; min-width: 12em }
.wide { overflow-x: auto } svg { min-width: 640px; display: block } svg text { fill: var(--faint); font-size: 12px }
svg line { stroke: var(--line) } svg .mark { fill: var(--ink); text-anchor: middle } .stop { color: var(--stop) }
svg .mark.stop { fill: var(--stop) } svg line.stop { stroke: var(--stop); stroke-dasharray: 3 3 }
i { display: inline-block; width: 11px; height: 11px; margin-right: 7px; border-radius: 2px; background: var(--b) }
rect { fill: var(--b); shape-rendering: crispEdges } g:hover rect { opacity: .7 }
.key span { white-space: nowrap; margin-right: 14px } .key { font-size: 13px }
""" + "".join(f".b{index} {{ --b: var(--b{index}) }}" for index in range(len(BUCKETS)))


class StopMark(NamedTuple):
    at: int
    what: str


def journal_stops(home: Path, session: str) -> list[StopMark]:
    if not has_journal(home):
        return []
    from burnguard import cards
    from burnguard.store.journal import Journal

    stops = []
    for record in Journal(home).records():
        findings = record.decision.findings if record.decision and record.event.session == session else ()
        if found := [finding for finding in findings if cards.label(finding) == "STOP"]:
            limits = ", ".join(finding.limit for finding in found)
            stops.append(StopMark(record.at, f"{limits}{'' if found[0].refuses else ', not enforced'}"))
    return stops


def page(report: WhyReport, turns: list[AttributedTurn], stops: list[StopMark]) -> str:
    swatches = [f'<i class="b{index}"></i>{label}' for index, label in enumerate(BUCKETS.values())]
    legend = [f"<span>{swatch}</span>" for swatch in swatches]
    legend += [f'<span class="{kind}">{sign} {label}</span>' for kind, (sign, label) in _MARKS.items()]
    buckets = (
        (swatch, f"{b.tokens:,}", money(b), f"{b.share:.1%}", f"{b.last_turn_share:.1%}")
        for swatch, b in zip(swatches, report.buckets, strict=True)
    )
    agents = (
        (
            f'<span style="margin-left: {min(a.depth, 12) * 20 - 20}px">{"└ " * (a.depth > 1)}{_text(a.id)}</span>',
            *(_text(a.type or ("fork" if a.fork else "")), f"{a.turns:,}", f"{a.tokens:,}", money(a)),
        )
        for a in report.agents
    )
    tools = ((_text(t.name), f"{t.calls:,}", f"{t.tokens:,}", f"{t.resent_tokens:,}", money(t)) for t in report.tools)
    cost = money(report.total) + " at list prices" * (money(report.total) != "unpriced")
    partly = f" {count(report.unpriced_tokens)} tokens have no price." * (
        0 < report.unpriced_tokens < report.total.tokens
    )
    partly += f" {_text(ASSUMED_PRICES)}" * (report.total.assumed_usd > 0)
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>burn why {_text(report.session)}</title><style>{_STYLE}</style>
<h1>{count(report.total.tokens)} tokens, {cost}</h1>
<div class="faint">{_text(f"{report.host} session {report.session} in {report.project or 'an unknown project'}")},
{report.turns:,} turns.{partly}</div>
{"".join(f'<p class="stop">Warning: {_text(warning)}</p>' for warning in report.warnings)}
<p class="next">{_text(report.next_step)}</p>
<h2>Tokens per turn</h2><div class="wide">{"".join(_chart(turns, stops))}</div><p class="key">{" ".join(legend)}</p>
{_table("Where they went", ("Bucket", "Tokens", "List price", "Session", "Last turn"), buckets)}
{_table("Sub-agents", ("Agent", "Type", "Turns", "Tokens", "List price"), agents)}
{_table("Tools", ("Tool", "Calls", "Tokens", "Of which re-sent", "List price"), tools)}
<h2>Method</h2><p class="faint">{_text(report.method)}</p></html>
"""


def _text(text: str) -> str:
    return escape(plain(text))


def _when(at: int) -> str:
    return short_time(local_time(at))


def _table(title: str, headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    body = "".join(f"<tr><td>{'<td>'.join(row)}" for row in rows)
    return body and f'<h2>{title}</h2><div class="wide"><table><tr><th>{"<th>".join(headers)}{body}</table></div>'


def _chart(turns: list[AttributedTurn], stops: list[StopMark]) -> Iterator[str]:
    if not turns:
        return
    turns_per_bar = ceil(len(turns) / _MOST_BARS)
    bars = [
        [sum(column) / len(group) for column in zip(*(turn.tokens for turn in group), strict=True)]
        for group in batched(turns, turns_per_bar)
    ]
    highest = max(4, *map(sum, bars))
    unit = 10 ** floor(log10(highest / 4))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor * 5 >= highest)
    lines, bottom = ceil(highest / step), _TOP + _HEIGHT
    scale, width = _HEIGHT / (lines * step), (_WIDTH - _LEFT) / len(bars)
    yield f'<svg viewBox="0 0 {_WIDTH} {bottom + 26}" role="img" aria-label="Tokens per turn, stacked by bucket">'
    for line in range(lines + 1):
        y = bottom - line * step * scale
        yield f'<line x1="{_LEFT}" x2="{_WIDTH}" y1="{y:.1f}" y2="{y:.1f}"/>'
        yield f'<text x="{_LEFT - 8}" y="{y + 4:.1f}" text-anchor="end">{count(line * step)}</text>'
    bar_width = min(width * 0.85, 60) if width > 6 else width + 0.05
    for index, bar in enumerate(bars):
        figures = "".join(f"\n{label}: {n:,.0f}" for label, n in zip(BUCKETS.values(), bar, strict=True) if n)
        first_turn = index * turns_per_bar
        yield f"<g><title>Turn {first_turn + 1:,}, {_when(turns[first_turn].response.at)}{figures}</title>"
        x, y = _LEFT + (index + 0.5) * width - bar_width / 2, bottom
        for bucket, tokens in enumerate(bar):
            if tokens:
                y -= (height := tokens * scale)
                yield f'<rect class="b{bucket}" x="{x:.2f}" y="{y:.2f}" width="{bar_width:.2f}" height="{height:.2f}"/>'
        yield "</g>"
    for (kind, index), note in _marks(turns, stops, turns_per_bar).items():
        x, y = _LEFT + (index + 0.5) * width, 14 + 18 * list(_MARKS).index(kind)
        if kind == "stop":
            yield f'<line class="stop" x1="{x:.1f}" x2="{x:.1f}" y1="{y}" y2="{bottom}"/>'
        sign, label = _MARKS[kind]
        yield f'<text class="mark {kind}" x="{min(x, _WIDTH - 6):.1f}" y="{y}">{sign}'
        yield f"<title>{label}, {_text(note)}</title></text>"
    middle = f"Each bar is the mean of {turns_per_bar:,} turns" if turns_per_bar > 1 else "Each bar is one turn"
    labels = _when(turns[0].response.at), middle, _when(turns[-1].response.at)
    for x, anchor, label in zip((_LEFT, (_LEFT + _WIDTH) / 2, _WIDTH), ("start", "middle", "end"), labels, strict=True):
        yield f'<text x="{x}" y="{bottom + 20}" text-anchor="{anchor}">{label}</text>'
    yield "</svg>"


def _marks(turns: list[AttributedTurn], stops: list[StopMark], turns_per_bar: int) -> dict[tuple[str, int], str]:
    """The note for each kind of mark on each bar."""
    marks = {}
    for index, turn in enumerate(turns):
        if turn.response.compacted:
            marks["compaction", index // turns_per_bar] = _when(turn.response.at)
        if is_rewrite(turn.response):
            marks["rewrite", index // turns_per_bar] = (
                f"{_when(turn.response.at)}: {count(turn.response.cache_write)} tokens"
            )
    for stop in stops:
        index = max(0, bisect_right(turns, stop.at, key=lambda turn: turn.response.at) - 1)
        marks.setdefault(("stop", index // turns_per_bar), f"{_when(stop.at)}: {stop.what}")
    return marks
