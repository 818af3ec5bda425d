"""What the HTML pages share. A page is one file with no script, and it loads nothing."""

from collections.abc import Iterable, Sequence
from html import escape
from math import ceil, floor, log10

from burnguard.text import plain

_STYLE = """
:root { color-scheme: light dark; --page: #fff; --ink: #1c1e21; --faint: #5d646d; --line: #e1e4e8; --stop: #c4161c }
@media (prefers-color-scheme: dark) { :root { --page: #15171a; --ink: #e7e9ec; --faint: #9ea5ae; --line: #30353b;
  --stop: #ff6b6b } }
body { margin: 0 auto; padding: 24px; max-width: 960px; background: var(--page); color: var(--ink);
  font: 15px/1.5 system-ui, sans-serif; overflow-wrap: anywhere }
h1 { font-size: 26px; margin: 0 } h2 { font-size: 17px; margin: 32px 0 8px }
.faint, th { color: var(--faint) } .stop { color: var(--stop) } .wide { overflow-x: auto }
table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: 5px 0 5px 12px; text-align: right; border-bottom: 1px solid var(--line); white-space: nowrap }
th { font-weight: 500 } tr > :first-child { text-align: left; padding-left: 0; white-space: normal; min-width: 9em }
i { display: inline-block; width: 11px; height: 11px; margin-right: 7px; border-radius: 2px; background: var(--b) }
"""


def document(title: str, style: str, body: str) -> str:
    """`title` is text. `body` is HTML, in which all other text has been through `as_html`."""
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{as_html(title)}</title><style>{_STYLE}{style}</style>
{body}</html>
"""


def as_html(text: str) -> str:
    return escape(plain(text))


def warning_lines(warnings: Iterable[str]) -> str:
    return "".join(f'<p class="stop">Warning: {as_html(warning)}</p>' for warning in warnings)


def html_table(title: str, headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """The cells are HTML. Without rows, there is no table."""
    return framed(title, headers, "".join(f"<tr><td>{'<td>'.join(row)}" for row in rows))


def framed(title: str, headers: Sequence[str], body: str) -> str:
    heading = title and f"<h2>{title}</h2>"
    return body and f'{heading}<div class="wide"><table><tr><th>{"<th>".join(headers)}{body}</table></div>'


def axis(highest: float) -> tuple[float, int]:
    """A round step between a chart's rules, and how many steps reach its highest bar."""
    unit = 10 ** floor(log10(highest / 4))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor * 5 >= highest)
    return step, ceil(highest / step)
