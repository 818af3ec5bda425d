"""What `sed`, `jq` and `npm pkg` would make of a file that the config shield compares. UNKNOWN if burn cannot tell."""

import json
import os
import re
from typing import Any

from burnguard.guards.placeholders import UNKNOWN, is_known, replace_placeholders
from burnguard.guards.shell import jq_filter
from burnguard.guards.shell.walker import ProgramCall
from burnguard.guards.workspace import read_text

# A value that burn cannot know is taken for this. As a version it passes, and as the value of a check it does not.
_STAND_IN = "unknown"
_SETS_VERSION = r"""(?:\S+ ?)?s(.)[^;\n]*?(?i:version)[^;\n]*\1g?"""
_JQ_FLAGS = r"-[SMcjr]+|--(?:tab|sort-keys|compact-output|raw-output|monochrome-output)"


def after_sed(call: ProgramCall, path: str, scripts: list[str], *, extended: bool) -> str:
    from burnguard.guards.shell import sed_script  # It loads RE2.

    before, script = _present_text(call, path), replace_placeholders("\n".join(scripts), _STAND_IN)
    after = None if before is None else sed_script.result(script, before, extended=extended)
    # A script that matches nothing here was written for another text than the one that burn sees.
    is_idle = after == before and not re.fullmatch(_SETS_VERSION, script[:500])
    return UNKNOWN if after is None or is_idle else _noted(call, path, after)


def after_jq(call: ProgramCall) -> str:
    variables: dict[str, Any] = {}
    words, args = [], iter(replace_placeholders(arg, _STAND_IN) for arg in call.args)
    for arg in args:
        if arg in ("--arg", "--argjson"):
            name, value = next(args, ""), next(args, "")
            variables[name] = value if arg == "--arg" or value not in ("true", "false") else value == "true"
        elif arg == "--indent":
            next(args, "")
        elif not re.fullmatch(_JQ_FLAGS, arg):
            words.append(arg)
    earlier = call.review.calls[call.review.pipeline_start : -1]
    if len(words) == 1 and earlier and earlier[-1].name == "cat":
        words += earlier[-1].args
    if len(words) != 2 or not call.review.settings.is_compared(path := call.path(words[1])):
        return UNKNOWN
    if (before := _present_text(call, path)) is None:
        return UNKNOWN
    before = before.strip() or "{}"
    after = jq_filter.result(words[0], before, variables)
    is_idle = after == jq_filter.result(".", before, {}) and not re.fullmatch(r" *\.version *=[^|]*", words[0])
    return UNKNOWN if after is None or is_idle else _noted(call, path, after)


def after_npm_set(call: ProgramCall, path: str, settings: list[str]) -> str:
    try:
        package = json.loads(_present_text(call, path) or "")
        for key, equals, value in (setting.partition("=") for setting in settings):
            if not (equals and is_known(value)) or "[" in key:
                return UNKNOWN
            package = jq_filter.with_value(package, key.split("."), value)
    except (ValueError, TypeError, AttributeError, RecursionError):
        return UNKNOWN
    return json.dumps(package, indent=2)


def _noted(call: ProgramCall, path: str, after: str) -> str:
    call.review.made_from[after] = path
    return after


def _present_text(call: ProgramCall, path: str) -> str | None:
    """As the earlier steps of the command line have left it."""
    text = call.review.written.get(path) or (read_text(path) if os.path.exists(path) else "")
    return text if text is not None and is_known(text) and call.review.has_time_to_compare else None
