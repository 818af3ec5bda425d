"""Agents that use no tool calls write a command in the model's message, and its output in the user's.

So a message on the user's side may be a person's or a program's. Where that is not clear, it is "unknown", and the
limits give it the benefit of the doubt.
"""

import re
from typing import Literal

from burnguard import hosts
from burnguard.proxy.conversation.messages import ToolCall
from burnguard.tool_calls.payloads import nested

Author = Literal["person", "program", "unknown"]

COMMAND, CODE, REPLY = "command", "code", "reply"  # In place of a tool's name.

# Clients add these to a person's messages and to results alike. They hold the time, or other things that change.
_ADDED = {
    f"<{tag}>": re.compile(rf"<{tag}>.*?(?:</{tag}>|\Z)", re.DOTALL)
    for tag in ("system-reminder", "environment_details", "environment_context", "current_datetime", "hook_context")
}
_AUTOMATIC = tuple(
    start
    for host in hosts.manifests()
    for start in (*host.automatic_prompts, *(host.requests.compaction_prompts if host.requests else ()))
)
_START = 300  # Who wrote a message shows within so many characters.
_PERSONS_WORDS = re.compile(r"<(?:user_message|user_query|feedback|answer)>")
_OUTPUT = re.compile(
    r"""(?ix)
    <(?:returncode|exception|output|observation|stdout|stderr|tool_response|tool_result|function_results?)\b
    | \[\w+(?:\ for\ .{0,250})?\]\ Result: | \[ERROR\] | \{\s*"(?:return_?code|exit_?code|stdout|tool_?result)"
    | (?:observation|exit[\ _]?code|return[\ _]?code|stdout|format\ error|tool\ call\ error)\ ?[:=]
    | (?:tool|command|execution|code|function)\ (?:output|result|response)\b[^\n]{0,60}:
    | I\ ran\ this\ command: | \#\ \d+\ SEARCH/REPLACE\ blocks?\ failed | \#\ Fix\ any\ errors\ below
    """
)
_LABEL = re.compile(r"(?i)(?:output|result)s?:|exit (?:code|status) \d")
_PROSE = re.compile(r"""(?:[^\W_]|[ ,;'’"!?。，！？-]|\.(?!\w))*+""")  # noqa: RUF001
_FAILURE = re.compile(r"(?i)error|fail|not found|no such|denied|refused|invalid|cannot|timed out")
_GO_ON = re.compile(r"(?i)continu|go (?:on|ahead)|keep going|carry on|proceed|again|next|more|please")

_FENCE = re.compile(r"(?ms)^[ \t]{0,8}```+(\w*)[^\n]*\n(.*?)(?:^[ \t]{0,8}```|\Z)")
_SHELL_FENCE = re.compile(r"(?i)bash|shell|console|terminal|^z?sh$|^cmd$")
_FILE_BEFORE_FENCE = re.compile(r"(?m)^[\w./-]{1,200}\n```")
_LAST_TAG = re.compile(r"</([\w-]{1,64})>\s*$")
_COMMAND_TAG = re.compile(r"(?s)<(?:\w{0,20}command|execute_bash|bash|parameter=command)>([^\0]{0,4000}?)</")
_ACTION = re.compile(r"(?ms)^Action: *([\w.-]{1,64})\s*^Action Input:(.*)")
_COMMAND_LINE = re.compile(r"(?im)^(?:(?:action|command|run|execute|cmd) ?:|\$ ) *(\S.*)")
_THOUGHTS = ("thought", "thoughts", "thinking", "reasoning", "analysis", "plan")


def without_additions(text: str) -> str:
    if "<" in text:
        for tag, block in _ADDED.items():
            if tag in text:
                text = block.sub("", text)
    return text.strip()


def is_automatic(reply: str) -> bool:
    """Whether a host is known to send this message with no person typing."""
    return reply.startswith(_AUTOMATIC)


def quotes_a_person(result: str) -> bool:
    """Some agents hand the model what a person has typed as the result of a tool."""
    return bool(_PERSONS_WORDS.search(result, 0, _START))


def author_of(reply: str, action: str) -> Author:
    """Who wrote the reply to a response that held an action with this name."""
    if quotes_a_person(reply):
        return "person"
    if _OUTPUT.match(reply) or (action != REPLY and _LABEL.match(reply)):
        return "program"
    if len(reply) > _START or not _PROSE.fullmatch(reply):
        return "unknown"
    if _GO_ON.search(reply) and not _FAILURE.search(reply):
        return "person"
    # A program's output can be a plain sentence too, such as "nothing to commit".
    may_be_output = _FAILURE.search(reply) or (action not in (REPLY, CODE) and reply.count(" ") > 1)
    return "unknown" if may_be_output else "person"


def action_in(response: str) -> ToolCall:
    """What a response asks for, without the thoughts around it, which differ each time."""
    text = response.rpartition("</think>")[2].strip()
    if blocks := _FENCE.findall(text) if "```" in text else None:
        body = "\n".join(code for _, code in blocks)
        is_bare_command = not blocks[0][0] and body.count("\n") == 1 and not _FILE_BEFORE_FENCE.search(text)
        if is_bare_command or all(_SHELL_FENCE.search(label) for label, _ in blocks):
            return ToolCall("", COMMAND, {"command": body.strip()})
        return _call_in_json(body) or ToolCall("", CODE, body)
    if (tag := _LAST_TAG.search(text[-100:])) and (start := text.rfind(f"<{tag[1]}")) >= 0:
        if command := _COMMAND_TAG.search(text, start, start + 4200):
            return ToolCall("", COMMAND, {"command": command[1].strip()})
        inside = text[start:].partition(">")[2].rpartition("</")[0]
        return _call_in_json(inside) or ToolCall("", tag[1], text[start:])
    if action := _ACTION.search(text):
        return ToolCall("", action[1], action[2].strip())
    if lines := _COMMAND_LINE.findall(text):
        return ToolCall("", COMMAND, {"command": "\n".join(lines)})
    return _call_in_json(text) or ToolCall("", REPLY, text)


def _call_in_json(text: str) -> ToolCall | None:
    fields = nested(text) if text.lstrip().startswith("{") else None
    if not isinstance(fields, dict):
        return None
    name = next((fields[key] for key in ("name", "tool", "action") if isinstance(fields.get(key), str)), "")
    given = next((fields[key] for key in ("arguments", "args", "parameters", "action_input") if key in fields), None)
    if given is not None and re.fullmatch(r"[\w.-]{1,64}", name):
        return ToolCall("", name, given)
    rest = {key: value for key, value in fields.items() if key not in _THOUGHTS}
    return ToolCall("", COMMAND if "command" in rest else REPLY, rest)
