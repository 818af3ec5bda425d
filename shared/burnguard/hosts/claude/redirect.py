"""Point Claude Code at a job's proxy when its settings name a base URL, since that beats the environment's."""

import json
import os
from collections.abc import Mapping
from pathlib import Path

from burnguard.guards.project import checkout
from burnguard.hosts.claude import wiring
from burnguard.jobs.clients import ANTHROPIC, Redirect

_VARIABLE = "ANTHROPIC_BASE_URL"


def find(arguments: list[str], env: Mapping[str, str]) -> Redirect | None:
    url = wiring.variables(Path(checkout(os.getcwd()))).get(_VARIABLE)
    return Redirect(ANTHROPIC, str(url), _with_url) if url else None


def _with_url(arguments: list[str], url: str) -> list[str]:
    return ["--settings", json.dumps({"env": {_VARIABLE: url}}), *arguments]
