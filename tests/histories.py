"""Writers of Claude Code and Codex transcripts, for tests and benchmarks."""

import json
import os
import random
import re
from datetime import UTC, datetime
from pathlib import Path

from burnguard.policy import Policy
from burnguard.usage.follower import Followers
from burnguard.usage.to_events import events_of
from tests.helpers import CAPTURES

START = 1_790_000_000_000  # 2026-09-21T14:13:20Z
CAPTURED = [
    truth for host in ("claude-code", "codex") for truth in sorted(CAPTURES.glob(f"{host}/transcripts/*/truth.json"))
]
VARIABLES = {"claude": "CLAUDE_CONFIG_DIR", "codex": "CODEX_HOME"}


def iso(at):
    return datetime.fromtimestamp(at / 1000, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def captured(truth_file):
    """A captured set's host, and the tokens that its transcripts record for each session and agent."""
    truth = json.loads(truth_file.read_text())
    host = truth["host"].removesuffix("-code")
    tokens = {}
    for response in truth["responses"]:
        usage = response.get("recorded_usage", response["usage"])
        if response["in_transcript"]:
            agents = tokens.setdefault(response["session_id"], {})
            agent = response["agent_id"] or ""
            agents[agent] = agents.get(agent, 0) + _sum(usage)
    return host, _sum(truth["recorded_total"]), tokens


def hook_events(home, host, session, path):
    """The events that a session's first hook would record."""
    new = Followers(home).of(host, session, str(path), "").read(str(path))
    return events_of(new, host, session, Policy())


def _sum(usage):
    return usage.get("total_tokens") or sum(n for key, n in usage.items() if not key.startswith("ephemeral"))


class Log:
    def __init__(self, path, at):
        self.path, self.at, self.total = Path(path), at, 0
        self.path.parent.mkdir(parents=True, exist_ok=True)

    def append(self, data):
        with self.path.open("ab") as file:
            file.write(data)

    def write(self, record):
        self.append(json.dumps(record, separators=(",", ":"), ensure_ascii=False).encode() + b"\n")

    def wait(self, seconds):
        self.at += round(seconds * 1000)


class Claude(Log):
    """A thread with a prompt cache: each turn reads the context so far and writes what has been added."""

    def __init__(self, session="s1", *, at=START, model="claude-opus-5", project="/work/app", folder=None, path=None):
        folder = Path(folder or Path.home() / ".claude")
        super().__init__(path or folder / "projects" / re.sub(r"[/\\:]", "-", project) / f"{session}.jsonl", at)
        self.session, self.model, self.project, self.agent = session, model, project, ""
        self.cached, self.added, self.branch = 0, 10_000, ""

    def child(self, agent, **meta):
        folder = self.path.parent if self.agent else self.path.with_suffix("") / "subagents"
        path = folder / f"agent-{agent}.jsonl"
        child = Claude(self.session, at=self.at, model=self.model, project=self.project, path=path)
        child.agent = agent
        if meta:
            path.with_suffix(".meta.json").write_text(json.dumps(meta))
        return child

    def line(self, kind, **fields):
        head = {"parentUuid": "0" * 36, "isSidechain": bool(self.agent), "type": kind}
        fields |= {"gitBranch": self.branch} if self.branch else {}
        self.write(head | fields | {"timestamp": iso(self.at), "cwd": self.project, "sessionId": self.session})

    def prompt(self, text="go on"):
        self.added += len(text) // 4
        self.line("user", message={"role": "user", "content": text})

    def turn(self, *blocks, id=None, output=50, miss=False, **usage):
        self.wait(5)
        read = 0 if miss else self.cached
        usage = {
            "input_tokens": 0,
            "cache_creation_input_tokens": self.cached + self.added - read,
            "cache_read_input_tokens": read,
            "output_tokens": output,
        } | usage
        self.total += sum(n for n in usage.values() if isinstance(n, int))
        self.cached, self.added = self.cached + self.added, output
        message = {"id": id or f"msg_{os.urandom(12).hex()}", "model": self.model, "role": "assistant"}
        blocks = blocks or [{"type": "text", "text": "done"}]
        for block in blocks:
            said = usage if block is blocks[-1] else usage | {"output_tokens": 1}
            self.line("assistant", message=message | {"content": [block], "usage": said})

    def tool(self, name, result, *, thought="", echo=None, **given):
        call = {"type": "tool_use", "id": f"toolu_{os.urandom(8).hex()}", "name": name, "input": given}
        self.turn(*([{"type": "thinking", "thinking": thought}] if thought else []), call)
        self.added += len(result) // 4
        content = [{"type": "tool_result", "tool_use_id": call["id"], "content": result}]
        self.line("user", message={"role": "user", "content": content}, toolUseResult=echo or {"stdout": result})

    def compact(self, summary_tokens=2000):
        self.line("system", subtype="compact_boundary")
        self.cached, self.added = 0, 10_000
        self.prompt("word" * summary_tokens)


class Codex(Log):
    """With `old`, a rollout has running totals and nothing else."""

    def __init__(
        self, id="t1", *, at=START, old=False, parent=None, fork=None, model="gpt-5.2", project="/work/app", branch=""
    ):
        day = datetime.fromtimestamp(at / 1000, UTC)
        name = f"{day:%Y/%m/%d}/rollout-{day:%Y-%m-%dT%H-%M-%S}-{id}.jsonl"
        super().__init__(Path.home() / ".codex" / "sessions" / name, at)
        self.id, self.old, self.model, self.counts = id, old, model, []
        self.session, self.depth = (parent.session, parent.depth + 1) if parent else (id, 0)
        self.running = {"input_tokens": 0, "cached_input_tokens": 0, "output_tokens": 0}
        spawn = parent and {"subagent": {"thread_spawn": {"parent_thread_id": parent.id, "depth": self.depth}}}
        meta = {"id": id, "cwd": project, "source": spawn or "cli", "forked_from_id": fork and fork.id}
        meta |= {"git": {"branch": branch}} if branch else {}
        self.line("session_meta", meta if old else meta | {"session_id": self.session})
        self.line("turn_context", {"model": model})

    def line(self, kind, payload, at=None):
        self.write({"timestamp": iso(at or self.at), "type": kind, "payload": payload})

    def turn(self, input=1000, cached=0, output=50, *, seconds=5, last=True, **extra):
        self.wait(seconds)
        self.total += input + output
        usage = {"input_tokens": input, "cached_input_tokens": cached, "output_tokens": output}
        self.running = {key: self.running[key] + usage[key] for key in usage}
        if not self.old:
            record = {"response_id": f"resp_{os.urandom(12).hex()}", "model": self.model, "usage": usage}
            self.line("token_usage_record", record | {"thread_id": self.id, "session_id": self.session})
        info = {"total_token_usage": self.running} | ({"last_token_usage": usage} if last else {})
        self.counts.append((self.at, {"type": "token_count", "info": info} | extra))
        for _ in range(2):
            self.line("event_msg", self.counts[-1][1])

    def replay(self, parent, *, restamp=True):
        for at, count in parent.counts:
            self.counts.append((self.at if restamp else at, count))
            self.line("event_msg", count, self.counts[-1][0])
        self.running = parent.running

    def tool(self, command, result, **usage):
        call = os.urandom(8).hex()
        script = f"text(await tools.exec_command({json.dumps({'cmd': command})}))"
        self.line("response_item", {"type": "custom_tool_call", "call_id": call, "name": "exec", "input": script})
        self.turn(**usage)
        self.line("response_item", {"type": "custom_tool_call_output", "call_id": call, "output": result})


def work(thread, size, rng):
    """Add about `size` bytes of ordinary work: some 20 kB to a response, most of it tool results."""
    text = 'if "value" in self.names:\n\treturn naïve(result)  # → ok\n' * 4000
    start = thread.path.stat().st_size if thread.path.exists() else 0
    thread.prompt()
    while thread.path.stat().st_size - start < size:
        if thread.cached > 400_000:
            thread.compact()
        if rng.random() < 0.1:
            thread.wait(rng.expovariate(1 / 200))
            thread.prompt(text[:300])
        result = text[: int(rng.lognormvariate(8.2, 1.2))]
        tool = rng.choice(["Read", "Read", "Bash", "Grep", "Edit"])
        thread.tool(tool, result, thought=text[:1200], file_path=f"/work/app/{rng.randrange(40)}.py")
    thread.turn()
    return thread.path.stat().st_size - start


def history(folder, size, seed=0):
    """Write sessions with sub-agents over a month. Returns the last root and the true tokens."""
    rng, total, number = random.Random(seed), 0, 0
    while size > 0:
        number += 1
        model = rng.choice(["claude-opus-4-6", "claude-sonnet-4-6"])
        at, project = START + rng.randrange(30 * 86_400_000), f"/work/app{number % 8}"
        root = Claude(f"{number:08}-0000-4000-8000-{seed:012}", at=at, model=model, project=project, folder=folder)
        size -= work(root, min(size, rng.expovariate(1 / 3e6)), rng)
        total += root.total
        for agent in range(rng.randrange(13)):
            child = root.child(f"a{number}x{agent}")
            size -= work(child, min(size, rng.expovariate(1 / 3e5)), rng)
            total += child.total
    return root, total
