"""The addon in this process, on a clock that moves only when told, and agents that speak each API to it."""

import asyncio
import json
from contextlib import contextmanager
from itertools import count

from mitmproxy import http
from mitmproxy.test import taddons, tflow

from burnguard.gateway import Gateway
from burnguard.notices import Notices
from burnguard.proxy.addon import Burn
from burnguard.reports.replay import replay
from tests.helpers import Clock, logged_errors, write_policy

CHAT = "/v1/chat/completions"
TOOLS = [{"type": "function", "function": {"name": "bash"}}]
FAILURE = "make: *** No rule to make target 'build'.  Stop."
_ids = count()


class _Heard(Notices):
    def __init__(self):
        self.lines = []

    def say(self, text, key=None):
        self.lines += text.splitlines()


class World:
    def __init__(self, home, runner):
        self.home, self.clock, self.notices, self._runner = home, Clock(), _Heard(), runner
        self.gateway = Gateway(home, self.clock)
        self.restart()

    def restart(self):
        self.addon = Burn(self.gateway, self.notices)

    def policy(self, **keys):
        write_policy(self.home, **{"mode": "enforce", **keys})

    def warnings(self):
        return [line for line in self.notices.lines if line.startswith("burn WARN")]

    def ask(self, body, answer=None, path=CHAT, headers=(), seconds=1, tokens=100, upstream="127.0.0.1:8000"):
        """Return the refusal's text, or nothing if the request was answered."""
        return self._runner.run(self._ask(body, answer, f"http://{upstream}{path}", dict(headers), seconds, tokens))

    async def _ask(self, body, answer, url, headers, seconds, tokens):
        body = body if isinstance(body, bytes) else json.dumps({"model": "m", **body})
        flow = tflow.tflow(req=http.Request.make("POST", url, body, headers))
        flow.request.headers["host"] = "127.0.0.1"
        self.addon.requestheaders(flow)
        await self.addon.request(flow)
        if flow.response:
            assert flow.response.headers["x-burn-verdict"] == "STOP", flow.response.text
            error = flow.response.json().get("error") or flow.response.json()
            return error if isinstance(error, str) else error["message"]
        self.clock.wait(seconds)
        if not isinstance(answer, bytes):
            answer = json.dumps({"usage": {"prompt_tokens": tokens - 10, "completion_tokens": 10}, **(answer or {})})
            answer = answer.encode()
        flow.response = http.Response.make(200, b"", {"content-type": "application/json"})
        self.addon.responseheaders(flow)
        assert b"".join(flow.response.stream(answer)) == answer
        self.addon.response(flow)
        return ""


@contextmanager
def world(home):
    """Every test also checks that the journal replays, and that nothing went wrong in silence."""

    async def load():
        return taddons.context(made.addon)

    with asyncio.Runner() as runner:
        made = World(home, runner)
        made.policy()
        with runner.run(load()):
            yield made
    assert logged_errors(home) == []
    assert replay(made.gateway.journal).differences == []


def bash(command, result=FAILURE):
    return "bash", {"command": command}, result


class Chat:
    """A round is a list of calls, each a name, arguments and a result. `keep` is the number of rounds that it sends."""

    path, key, tools = CHAT, "messages", {"tools": TOOLS}

    def __init__(self, world, task="Make the build pass.", keep=None, keep_task=True, new_id=None, **options):
        self.world, self.keep, self.keep_task, self.options = world, keep, keep_task, options
        self.new_id = new_id or (lambda: f"call_{next(_ids)}")
        self.opening, self.rounds, self.refusal = self.says(task), [], ""

    def says(self, text):
        return [{"role": "user", "content": text}]

    def response(self, calls):
        functions = [
            {"id": id, "function": {"name": name, "arguments": json.dumps(given)}} for id, name, given in calls
        ]
        return [{"role": "assistant", "content": f"Try {next(_ids)}.", "tool_calls": functions}]

    def results(self, results):
        return [{"role": "tool", "tool_call_id": id, "content": result} for id, _, result in results]

    def answer(self, response):
        return {"choices": [{"message": response[0], "finish_reason": "stop"}]}

    def body(self):
        rounds = self.rounds[-self.keep :] if self.keep else self.rounds
        opening = self.opening if self.keep_task or len(rounds) == len(self.rounds) else []
        return {self.key: [*opening, *(message for round in rounds for message in round)], **self.tools}

    def play(self, rounds):
        """Return the number, from 1, of the first request that is refused."""
        for number, round in enumerate(rounds, 1):
            round = round if isinstance(round, list) else [round]
            calls = [(self.new_id(), name, given) for name, given, _ in round]
            response = self.response(calls)
            self.refusal = self.world.ask(self.body(), self.answer(response), self.path, **self.options)
            if self.refusal:
                return number
            results = [(id, name, result) for (id, name, _), (*_, result) in zip(calls, round, strict=True)]
            self.add(response, self.results(results))
        return None

    def add(self, response, results):
        self.rounds.append([*response, *results])

    def type(self, text):
        self.rounds[-1] += self.says(text)


class Ollama(Chat):
    path = "/api/chat"

    def response(self, calls):
        functions = [{"function": {"name": name, "arguments": given}} for _, name, given in calls]
        return [{"role": "assistant", "content": "", "tool_calls": functions}]

    def results(self, results):
        return [{"role": "tool", "tool_name": name, "content": result} for _, name, result in results]

    def answer(self, response):
        return {"message": response[0], "done": True, "created_at": str(next(_ids))}


class Anthropic(Chat):
    path = "/v1/messages"

    def response(self, calls):
        uses = [{"type": "tool_use", "id": id, "name": name, "input": given} for id, name, given in calls]
        return [{"role": "assistant", "content": [{"type": "thinking", "thinking": str(next(_ids))}, *uses]}]

    def results(self, results):
        blocks = [{"type": "tool_result", "tool_use_id": id, "content": result} for id, _, result in results]
        reminder = {"type": "text", "text": f"<system-reminder>{next(_ids)} tokens are left.</system-reminder>"}
        return [{"role": "user", "content": [*reversed(blocks), reminder]}]

    def answer(self, response):
        return {"type": "message", **response[0]}

    def type(self, text):
        self.rounds[-1][-1]["content"].append({"type": "text", "text": text})


class Bedrock(Chat):
    path, tools = "/model/m/converse", {}

    def says(self, text):
        return [{"role": "user", "content": [{"text": text}]}]

    def response(self, calls):
        uses = [{"toolUse": {"toolUseId": id, "name": name, "input": given}} for id, name, given in calls]
        return [{"role": "assistant", "content": uses}]

    def results(self, results):
        blocks = [{"toolResult": {"toolUseId": id, "content": [{"text": result}]}} for id, _, result in results]
        return [{"role": "user", "content": blocks}]


class Gemini(Chat):
    path, key = "/v1beta/models/m:generateContent", "contents"

    def says(self, text):
        return [{"role": "user", "parts": [{"text": text}]}]

    def response(self, calls):
        return [{"role": "model", "parts": [{"functionCall": {"name": n, "args": given}} for _, n, given in calls]}]

    def results(self, results):
        parts = [{"functionResponse": {"name": name, "response": {"output": result}}} for _, name, result in results]
        return [{"role": "user", "parts": parts}]

    def answer(self, response):
        return {"candidates": [{"content": response[0]}], "responseId": str(next(_ids))}


class Responses(Chat):
    path, key = "/v1/responses", "input"

    def response(self, calls):
        items = [
            {"type": "function_call", "call_id": id, "name": name, "arguments": json.dumps(given)}
            for id, name, given in calls
        ]
        return [{"type": "reasoning", "encrypted_content": str(next(_ids))}, *items]

    def results(self, results):
        return [{"type": "function_call_output", "call_id": id, "output": result} for id, _, result in results]

    def answer(self, response):
        self.answered = f"resp_{next(_ids)}"
        return {"id": self.answered, "output": response}


class StoredResponses(Responses):
    """The server keeps the history. The answers are streamed."""

    def answer(self, response):
        whole = super().answer(response) | {"usage": {"input_tokens": 90, "output_tokens": 10}}
        events = [{"type": "response.output_item.done", "item": item} for item in response]
        events.append({"type": "response.completed", "response": whole})
        return "".join(f"event: {each['type']}\ndata: {json.dumps(each)}\n\n" for each in events).encode()

    def add(self, response, results):
        self.previous, self.rounds = self.answered, [results]

    def body(self):
        if not self.rounds:
            return super().body()
        return {"previous_response_id": self.previous, "input": self.rounds[-1], **self.tools}


class Plain(Chat):
    """Commands and results in ordinary messages."""

    tools = {}
    command, output = "THOUGHT: Attempt {n}.\n\n```bash\n{command}\n```", "<returncode>2</returncode>\n{result}"

    def response(self, calls):
        command = "; ".join(given.get("command") or f"{name} {given}" for _, name, given in calls)
        return [{"role": "assistant", "content": self.command.format(n=next(_ids), command=command)}]

    def results(self, results):
        return self.says(self.output.format(result="\n".join(result for *_, result in results)))


class Generate(Plain):
    """Ollama's /api/generate, where the history is a list of tokens."""

    path = "/api/generate"

    def answer(self, response):
        self.answered = [1, 2, next(_ids)]
        return {"response": response[0]["content"], "done": True, "context": self.answered}

    def add(self, response, results):
        self.context, self.rounds = self.answered, [results]

    def body(self):
        if not self.rounds:
            return {"prompt": self.opening[0]["content"]}
        return {"prompt": self.rounds[-1][-1]["content"], "context": self.context}


class Flat(Plain):
    """The whole conversation as one prompt."""

    path = "/v1/completions"

    def body(self):
        said = (f"### {each['role'].title()}:\n{each['content']}\n\n" for each in super().body()["messages"])
        return {"prompt": "".join(said) + "### Assistant:"}


WITH_TOOLS = [Chat, Ollama, Anthropic, Gemini, Responses, StoredResponses]
AGENTS = [*WITH_TOOLS, Plain, Generate, Flat]
