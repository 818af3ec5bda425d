"""What an integration adds to one step of an agent: a response counted, its shell call judged, the result scanned."""

import itertools
from collections.abc import Iterator
from pathlib import Path

from burnguard import Guard
from burnguard.integrations.tool_loop import ToolLoop
from scripts.benches.measure import Row, medians


def run() -> Iterator[Row]:
    loop, guard, numbers = ToolLoop(cwd=Path.home()), Guard("floor"), itertools.count()

    def step(output: str) -> None:
        given = {"command": f"git status && npm test -- case{next(numbers)}"}
        call = {"type": "tool_use", "id": "call", "name": "bash", "input": given}
        loop.run({"content": [call], "usage": {"input_tokens": 900, "output_tokens": 100}}, lambda *_: output)

    def lease() -> None:
        guard.before_call(0).complete(1000)

    floor, small, large = medians(lease, lambda: step("ok"), lambda: step("A line of output.\n" * 58_000), rounds=100)
    yield Row("One step of a tool loop", small, "ms", "one call lease", floor)
    yield Row("The same, with a result of 1 MB", large, "ms")
