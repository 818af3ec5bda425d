from burnguard.hosts.acme2.manifest import MANIFEST

from burnguard.events import Coverage
from burnguard.guards.action import Shell
from burnguard.hook import contract
from burnguard.hook.contract import Hook, Reply, ToolUse

NAME = MANIFEST.name
COVERAGE = Coverage(*MANIFEST.profile.coverage)
EVENTS = GATES = ("BeforeTool",)

sender = contract.itself
event = contract.hook_event_name


def read(event, payload, request):
    commands = payload["commands"]
    return Hook(payload["task"], tool=ToolUse("run", commands, [Shell(each) for each in commands], exact=False))


def reply(event, answer):
    return Reply.of({"cancel": answer.refuse or None, "message": answer.person})
