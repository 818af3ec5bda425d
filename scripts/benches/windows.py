"""A warm hook on Windows Python under Wine, beside a bare start of that Python."""

import itertools
import json
from collections.abc import Iterator
from pathlib import Path

from scripts.benches.measure import Row, medians
from tests import hooking
from tests.real import wine


def run() -> Iterator[Row]:
    if not wine.is_installed():
        print("| Wine is not installed yet. `scripts/test --real` installs it. | | | | |")
        return
    with wine.running_machine(Path.home() / "wine") as machine:
        user, numbers = machine.new_user(), itertools.count()

        def hook(command: str = "git status && npm test -- case{}") -> str:
            call = hooking.shell("claude", command.format(next(numbers)), cwd=user.path(user.home))
            reply: str = user.hook("claude", json.loads(call)).stdout
            return reply

        assert hooking.refused(hook("git push --force"))
        bare, took = medians(lambda: user.run("python", "-I", "-S", "-c", "pass"), hook, rounds=40)
        yield Row("A shell call under Wine", took, "ms", "bare Python under Wine", bare, at_most=1.5)
