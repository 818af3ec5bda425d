"""Changed captures through the parsers that burn wrote, and on into the journal and the reports."""

import json
import marshal
import random
import shutil
import socket
import tempfile
from contextlib import chdir
from pathlib import Path

import msgspec
import pytest
from click.testing import CliRunner

from burnguard import events as e
from burnguard.commands import blocks, pace, rewrites, status, usage, why
from burnguard.gateway import Gateway
from burnguard.hook import worker
from burnguard.hook.handler import handle
from burnguard.hosts import HOSTS
from burnguard.reports.replay import replay
from burnguard.store import error_log
from burnguard.store.frames import frame, frames
from burnguard.usage.response_reader import ResponseReader
from burnguard.usage.transcripts import transcripts_of
from tests import hooking
from tests.driver import Driver
from tests.faults.mutate import TIMES, changed, mutated, spoilt
from tests.helpers import CAPTURES, box_env, logged_errors, write_policy
from tests.histories import hook_events
from tests.proxy.rig import TRUTH, capture

PAYLOADS = {
    "claude": "claude-code/hooks/*",
    "codex": "codex/hooks/*",
    "gemini": "gemini/hooks/*",
    "copilot": "copilot/hooks/*",
    "hermes": "hermes/*",
}
# Each host's captured transcripts, and where it keeps them.
TRANSCRIPTS = {
    "claude": ("claude-code/transcripts/subagents", ".claude"),
    "codex": ("codex/transcripts/subagents", ".codex"),
    "gemini": ("gemini/transcript", ".gemini/tmp/project"),
    "copilot": ("copilot/transcript", ".copilot/session-state/dab3996e-1126-4319-8163-dd564088f42f"),
}
MALFORMED = (
    "ValueError",
    "json.decoder.JSONDecodeError",
    "msgspec.ValidationError",
    "msgspec.DecodeError",
    "RecursionError",
)


def report(module, *words):
    done = CliRunner().invoke(module.command, words, catch_exceptions=False)
    assert done.exit_code == 0 and done.output, done.output


def assert_only_input_was_refused(home):
    """burn survives any error, so only its log shows them. Only a reader may fail, and only as for bad input."""
    for _, entry in error_log.entries(home):
        where, _, kind, *_ = entry.read_text().splitlines()
        assert "not understood" in where and kind in MALFORMED, entry.read_text()


def assert_sound(gateway):
    result = replay(gateway.journal)
    assert (result.differences, result.damage) == ([], [])
    assert result.records > 1
    report(status, "--all")
    report(blocks)
    assert_only_input_was_refused(gateway.home)


def payloads(host):
    if host in PAYLOADS:
        return [(path.read_bytes(), [path.name.split(".")[0]]) for path in sorted(CAPTURES.glob(PAYLOADS[host]))]
    spawns = [(hooking.spawn(host), [])] if host in ("cursor", "opencode") else []
    return [*hooking.sample_payloads(host, "git status"), *spawns]


@pytest.mark.parametrize("host", HOSTS)
def test_hook_payloads(home, host):
    write_policy(home, mode="enforce")
    gateway, chance, originals = Gateway(home), random.Random(TIMES), payloads(host)
    for _ in range(120 * TIMES):
        original, args = chance.choice(originals)
        given = mutated(original, chance)
        reply = handle(host, given, box_env(), str(home.parent), args, gateway)
        if host == "windsurf":  # It takes plain text, and an exit code for the verdict.
            assert reply.code in (0, 2), given
        else:
            assert reply.code == 0, given
            assert all(isinstance(json.loads(line), dict) for line in reply.stdout.splitlines()), given
        # Only the input may be at fault, never what burn made of it.
        said = reply.stdout + reply.stderr
        assert b"burn could not" not in said or b"not understood" in said, (said, given)
    assert_sound(gateway)


@pytest.mark.parametrize("host", ["claude", "codex", "cursor", "gemini", "opencode", "copilot"])
def test_a_stop_holds_whatever_else_a_tool_call_says(home, host):
    Driver(home, budget={"sessionTokens": 1}).use(1)
    gateway, chance = Gateway(home), random.Random(TIMES)
    naming = ("session_id", "sessionId", "conversation_id", "hook_event_name", "cursor_version", "toolName", "input")
    for _ in range(80 * TIMES):
        fields = json.loads(hooking.shell(host, "ls", agent_id="a", workspace_roots=["/"], model="m"))
        kept = {name: fields.pop(name) for name in naming if name in fields}
        fields = changed(json.dumps(fields), chance)
        reply = handle(host, json.dumps(fields | kept).encode(), box_env(), str(home.parent), (), gateway)
        assert hooking.refused(reply.stdout), (reply.stdout, fields)
    assert_only_input_was_refused(home)


@pytest.mark.parametrize("host", TRANSCRIPTS)
def test_transcripts(monkeypatch, tmp_path, host):
    source, place = TRANSCRIPTS[host]
    for seed in range(2 * TIMES):
        chance, user = random.Random(seed), tmp_path / str(seed)
        monkeypatch.setenv("HOME", str(user))
        monkeypatch.setenv("BURN_HOME", str(user / ".burn"))
        shutil.copytree(CAPTURES / source, user / place)
        for file in sorted([*user.rglob("*.jsonl"), *user.rglob("*.meta.json")]):
            lines = file.read_bytes().splitlines() if file.suffix == ".jsonl" else [file.read_bytes()]
            file.write_bytes(b"".join((mutated(x, chance) if chance.random() < 0.7 else x) + b"\n" for x in lines))
        gateway, paths = Gateway(), sorted(transcript.path for transcript in transcripts_of(host, {}))
        assert paths
        for path in paths:
            assert not gateway.submit([*hook_events(gateway.home, host, "s", path), e.Tool(session="s")]).fault
            for module in (why, pace, rewrites):
                report(module, path)
        assert_sound(gateway)
        for by in ("day", "week", "session"):
            report(usage, "--by", by)


def test_streams():
    chance = random.Random(TIMES)
    for _ in range(600 * TIMES):
        head, chunks = capture(chance.choice(sorted(TRUTH)))
        lines = b"".join(chunks).split(b"\n")
        for place in sorted({chance.randrange(len(lines)), *range(max(0, len(lines) - 6), len(lines))}):
            prefix, brace, rest = lines[place].partition(b"{")
            if brace and rest.rstrip().endswith(b"}"):
                lines[place] = prefix + mutated(brace + rest, chance)
        body, kind = spoilt(b"\n".join(lines), chance), "application/x-ndjson" if b"ndjson" in head else ""
        readings = []
        for step in (len(body) + 1, chance.randint(1, 200)):
            stream = ResponseReader(kind)
            for at in range(0, len(body), step):
                stream.feed(body[at : at + step])
            stream.finish()
            readings.append(stream.tally.tokens())
        assert readings[0] == readings[1], (readings, step, kind, body[-1500:])
        assert readings[0] is None or min(msgspec.structs.astuple(readings[0])) >= 0, body


def test_journal_records_that_pass_their_checksum(home):
    run = Driver(home, mode="enforce")
    run.spawn(id="a")
    run.send(e.AgentStart, agent="x")
    run.send(e.Call, id="c", estimate=5, upstream="u")
    run.use(7, "c")
    run.lift("once", "fanout")
    run.spawn(depth=3)
    header, *records = [found.payload for found in frames(Path(run.gateway.journal.path(1)).read_bytes())]
    chance = random.Random(TIMES)
    for _ in range(40 * TIMES):
        damaged = [spoilt(record, chance) if chance.random() < 0.3 else record for record in records]
        damaged = chance.choices(damaged, k=len(damaged)) if chance.random() < 0.5 else damaged
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "journal").mkdir()
            Path(folder, "journal/00000001.segment").write_bytes(b"".join(map(frame, [header, *damaged])))
            decision = Driver(Path(folder), "t", run.clock, mode="enforce").spawn(depth=3)
            assert decision.blocked and not error_log.entries(Path(folder))


def test_requests_to_the_worker(home):
    hooking.run_hook("claude", hooking.spawn("claude"))
    before, chance = worker.running(home), random.Random(TIMES)
    request = (1, "claude", hooking.shell("claude", "ls"), {b"BURN_HOME": bytes(home)}, "/", ["script"], "id")
    for _ in range(100 * TIMES):
        parts = list(request)
        parts[chance.choice((0, 1, 2, 4, 5, 6))] = chance.choice((None, 7, "", "\0", b"", [], ["a", 1], {}))
        data = marshal.dumps(tuple(parts))
        with socket.socket(socket.AF_UNIX) as line, chdir(home / "workers"):
            line.settimeout(20)
            line.connect(next(Path().glob("*.sock")).name)
            line.sendall(data[: chance.choice((len(data), chance.randrange(len(data))))])
            line.shutdown(socket.SHUT_WR)
            while line.recv(65536):
                pass
    # No hook sends parts of the wrong type, so the worker is right to log them. A true request must then log nothing.
    shutil.rmtree(error_log.folder(home))
    assert hooking.refused(hooking.run_hook("claude", hooking.shell("claude", "git push --force")))
    assert error_log.entries(home) == []
    assert worker.running(home) == before
    assert_sound(Gateway(home))


@pytest.mark.parametrize("host", ["claude", "codex"])
@pytest.mark.parametrize("path", ["\0", "\ud83d", "x" * 5000], ids=["zero", "half a character", "too long"])
def test_a_transcripts_path_that_can_name_no_file_is_no_fault(home, host, path):
    Driver(home, budget={"sessionTokens": 1}).use(1)
    for given in (
        hooking.shell(host, "ls", transcript_path=path, agent_id="a"),
        hooking.payload(host, "UserPromptSubmit", prompt="Go on", transcript_path=path),
    ):
        assert hooking.refused(handle(host, given, box_env(), str(home.parent), (), Gateway(home)).stdout)
    assert logged_errors(home) == []


def test_usage_counts_even_if_the_request_beside_it_is_null(home):
    hooks = hooking.Hooks("gemini", home)
    response = {"candidates": [{"finishReason": "STOP"}], "usageMetadata": {"promptTokenCount": 7}}
    hooks.event("AfterModel", llm_request=None, llm_response=response)
    assert (hooks.status().tokens, error_log.entries(home)) == (7, [])


def test_a_transcript_counts_even_if_its_session_id_can_name_no_folder(home):
    source, place = TRANSCRIPTS["gemini"]
    shutil.copytree(CAPTURES / source, home.parent / place)
    path = max((home.parent / place).glob("chats/session-*.jsonl"), key=lambda each: each.stat().st_size)
    header, rest = path.read_text().split("\n", 1)
    path.write_text(json.dumps(json.loads(header) | {"sessionId": "\0"}) + "\n" + rest)
    assert any(isinstance(event, e.Usage) for event in hook_events(home, "gemini", "s", path))
