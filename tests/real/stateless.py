"""The scripted model for clients whose requests do not name their agent: the conversation tells which turn is next."""

import json
import re

from tests.real.scripted import Exchange, Model, when_due


class Stateless(Model):
    def answer(self, format, headers, body):
        messages = body.get("messages") or body["input"]
        marked = [
            (place, markers[-1])
            for place, message in enumerate(messages)
            if message.get("role") == "user" and (markers := re.findall(r"@@(\w+)@@", json.dumps(message)))
        ]
        start, marker = marked[0] if marked and body.get("tools") else (0, "")
        step = sum(it.get("role") == "assistant" or it.get("type", "").endswith("_call") for it in messages[start:])
        with self._lock:
            tokens = self.tokens(len(self.exchanges))
            self.exchanges.append(Exchange(marker, str(step), json.dumps(body), tokens))
        turns = self.script.get(marker, [])
        return format.stream(body, when_due(turns[step] if step < len(turns) else "Done."), tokens)

    def started(self, marker):
        return self.reached(marker, 0)

    def reached(self, marker, step):
        """How many agents have asked for this turn of a script, counted from 0."""
        return sum((exchange.marker, exchange.agent) == (marker, str(step)) for exchange in self.exchanges)
