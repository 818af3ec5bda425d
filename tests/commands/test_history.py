import re
import time

import pytest

from burnguard.events import Spawn
from burnguard.gateway import Gateway
from tests.helpers import Clock, burn, burn_json, write_policy
from tests.histories import Claude, Codex

HOSTILE = "<script>\x1b[31m[bold]"


@pytest.fixture
def session():
    log = Claude("0f8fad5b-d9cb-469f-a165-70867728950e", at=time.time_ns() // 10**6 - 60_000, project=f"/{HOSTILE}")
    log.branch = HOSTILE * 9
    log.prompt("SECRET")
    log.tool(HOSTILE, "SECRET" * 200_000, file_path="/SECRET")
    log.turn()
    log.turn(miss=True)
    log.compact()
    log.turn()
    child = log.child("a" * 17, agentType=HOSTILE, description="SECRET")
    child.model = HOSTILE
    child.turn()
    return log


@pytest.mark.parametrize(
    "command",
    [
        *(
            "why",
            "why --method",
            "why all",
            "pace",
            "rewrites",
            "rewrites all",
            "pricing",
            "pricing claude-opus-4-6",
            "pricing deepseek-chat",
        ),
        *(f"usage --by {by}" for by in ("day", "session", "model", "project", "branch", "window")),
    ],
)
@pytest.mark.slow
def test_reports_fit_and_show_no_content(session, command):
    text = burn(*command.split()).stdout
    assert "list prices" in " ".join(text.split())
    assert max(map(len, text.splitlines())) <= 80
    assert "\x1b" not in text
    assert "SECRET" not in text + burn(*command.split(), "--json").stdout


def test_the_page(session, home, tmp_path):
    Gateway(home, Clock(session.at)).submit([Spawn(depth=5, session=session.session, id="1")])
    burn("why", "--html", tmp_path / "why.html")
    page = (tmp_path / "why.html").read_text()
    assert set(re.findall(r'class="mark (\w+)"', page)) == {"stop", "rewrite", "compaction"}
    assert page.count("<g>") == 5
    assert "a" * 17 in page
    assert not re.search(r"<script|SECRET|\x1b|https?:|src=|href=", page)


def test_the_page_of_all_sessions(session, tmp_path):
    burn("why", "all", "--html", tmp_path / "why.html")
    page = (tmp_path / "why.html").read_text()
    assert session.session in page and not re.search(r"<script|SECRET|\x1b|https?:|src=|href=", page)


def test_why_has_no_empty_row_and_the_method_only_on_request():
    Claude().turn()
    text = burn("why").stdout
    assert "Output" in text and "Sub-agents" not in text and "counted once" not in text
    assert "counted once" in burn("why", "--method").stdout


def test_the_page_never_replaces_a_transcript(session):
    before = session.path.read_bytes()
    assert burn("why", "--html", session.path, check=False).returncode == 1
    assert session.path.read_bytes() == before


def test_pace_forecasts_from_a_rollout():
    log = Codex(at=time.time_ns() // 10**6 - 240_000)
    for percent in (50, 60):
        log.turn(seconds=120, rate_limits={"primary": {"used_percent": percent, "window_minutes": 300}})
    assert burn_json("pace")["minutesToLimit"] == pytest.approx(8, abs=0.5)
    assert "60% used, full in about" in burn("pace").stdout


def test_pricing_names_its_sources(home):
    write_policy(home, prices={"llama3": {"input": 1, "output": 2, "cacheWrite1h": 3}})
    listed, own, unknown = (burn_json("pricing", m)["models"][0] for m in ("claude-opus-4-6[1m]", "llama3", "phi"))
    assert [(r["since"], r["contextOver"], r["cacheWrite1h"]) for r in listed["rates"][:3]] == [
        *((None, 0, 10), (None, 200_000, 20), ("2026-03-13", 0, 10))
    ]
    assert listed["source"].startswith("genai-prices")
    assert (own["source"], own["rates"][0]["cacheWrite1h"], unknown["priced"]) == ("policy", 3, False)


@pytest.mark.parametrize(
    ("command", "code", "says"),
    [
        ("usage", 0, "No usage found"),
        ("rewrites all", 0, "No turn"),
        ("why all --since 7d", 0, "No transcript has any usage since"),
        ("why", 1, "found no transcripts"),
        ("usage --since soon", 2, "not a day"),
        ("usage --since today --until 2d", 2, "is after"),
    ],
)
def test_an_empty_machine_and_bad_options(command, code, says):
    done = burn(*command.split(), check=False)
    assert (done.returncode, says in done.stdout + done.stderr) == (code, True)
