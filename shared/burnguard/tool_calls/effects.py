"""What a call means to the loop detector, for readers that see it only afterwards, without its host or its folder."""

import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from burnguard import hosts
from burnguard.guards.action import Action, ActionContext, Effect, Read, Shell
from burnguard.policy import Policy
from burnguard.tool_calls import payloads, shapes

_HOSTS_TOOLS = {name: effect for host in hosts.manifests() for name, effect in host.tool_effects.items()}
_DEFAULT_POLICY = Policy()
_UNKNOWN_FOLDER = "/nonexistent/project"
# The start of a command shows what it does, and so much of it is parsed in well under a millisecond.
_COMMAND_START = 600
_TOOL_IN_SCRIPT = re.compile(r"\btools\.(\w+)\(")
_COMMAND_IN_SCRIPT = re.compile(r"""\b(?:cmd|command)["']?: ?("(?:[^"\\]|\\.){0,2000}+")""")
_QUESTION = re.compile(r"(?i)^ask_?(?:user|human|followup)|^(?:question|clarify|ExitPlanMode)$|user_?input$")
_UNFINISHED = r"(?:pending|queued|running|in.progress|processing|waiting|starting|building|not.(?:ready|finished|done))"
_STILL_RUNNING = re.compile(
    rf"(?i)(?:status|state|phase)\W{{1,8}}{_UNFINISHED}|^\W{{0,3}}(?:[\w#-]+ ){{0,4}}{_UNFINISHED}\W{{0,4}}$"
)
_LONGEST_STATUS = 500


def of_any_tool(name: str, given: object, state: Path, *, parse_commands: bool = True) -> Effect:
    """By the hosts' own tables, else by what the guards make of its arguments, else by its name."""
    if effect := _HOSTS_TOOLS.get(name):
        return effect
    actions: list[Action] = []
    if isinstance(given, str) and (called := _TOOL_IN_SCRIPT.findall(given)):  # A script that calls the real tools.
        if effect := next(filter(None, map(_HOSTS_TOOLS.get, called)), None):
            return effect
        actions = [Shell("\n".join(str(payloads.nested(text)) for text in _COMMAND_IN_SCRIPT.findall(given)))]
    with suppress(ValueError, TypeError):  # A model can give a tool any arguments.
        actions = actions or shapes.actions(name, given)
    match actions:
        case [Shell(command), *_]:
            return of_command(command[:_COMMAND_START], _UNKNOWN_FOLDER, state) if parse_commands else "other"
        case [Read(), *_]:
            return "other"
    return "edit" if actions else _by_name(name)


def of_command(command: str, folder: str, state: Path) -> Effect:
    from burnguard.guards.judge import judge

    return judge(Shell(command), ActionContext(folder, str(state)), _DEFAULT_POLICY).effect


def is_still_running(name: str, result: str) -> bool:
    """Whether a result only says that a job has not finished, so that asking again is a poll. A to-do list is none."""
    return len(result) <= _LONGEST_STATUS and "todo" not in name.lower() and bool(_STILL_RUNNING.search(result))


def asks_a_person(name: str) -> bool:
    return bool(_QUESTION.search(name))


@lru_cache(256)
def _by_name(name: str) -> Effect:
    return "wait" if asks_a_person(name) else shapes.mcp_effect(f"mcp__{name}")
