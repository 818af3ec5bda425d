"""The scripted model for clients whose requests do not name their agent: the conversation tells which turn is next."""

import json
import re
import time

from tests.real.scripted import Exchange, Later, Model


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
        turns, heard = self.script.get(marker, []), None
        turn = turns[step] if step < len(turns) else "Done."
        while isinstance(turn, Later) and heard != (heard := len(self.exchanges)):
            time.sleep(turn.quiet)
        return format.stream(body, turn.turn if isinstance(turn, Later) else turn, tokens)

    def started(self, marker):
        return sum((exchange.marker, exchange.agent) == (marker, "0") for exchange in self.exchanges)
