"""The tier and the provider that Codex is set to use. A hook's payload names neither."""

import os
import re
import tomllib
from contextlib import suppress
from itertools import pairwise

from burnguard.events import Terms
from burnguard.hook import terminal
from burnguard.hook.contract import Request
from burnguard.hosts.codex.manifest import MANIFEST
from burnguard.usage.lines import read_small_file
from burnguard.usage.responses import priced_tier

_SETTING = re.compile(r"""\s*(service_tier|model_provider)\s*=\s*["']?([\w.-]+)""")


def terms_in_settings(request: Request) -> Terms:
    """For a session that has no rollout. The command line comes before the user's settings."""
    settings: dict[str, object] = {}
    with suppress(OSError, ValueError):
        text = read_small_file(os.path.join(MANIFEST.folder(request.env), "config.toml"))
        settings = tomllib.loads(text.decode("utf-8-sig"))
    _, arguments = terminal.host_process(MANIFEST.name, request) or (0, [])
    for option, value in pairwise(arguments):
        if option in ("-c", "--config") and (setting := _SETTING.match(value)):
            settings[setting[1]] = setting[2]
    tier = settings.get("service_tier")
    return Terms(str(settings.get("model_provider", "")), priced_tier("priority" if tier == "fast" else tier))
