"""Kilo CLI, through OpenCode's plugin. It has more tools, and a model service of its own."""

from functools import partial

from burnguard.hosts.kilo.manifest import MANIFEST
from burnguard.hosts.opencode import hook as opencode

NAME = MANIFEST.name
COVERAGE, EVENTS, GATES = opencode.COVERAGE, opencode.EVENTS, opencode.GATES

_TOOLS = (
    *("agent_manager", "agent_manager_models", "background_process", "board_post", "board_read", "browser_open"),
    *("cancel_wakeup", "schedule_wakeup", "generate_image", "notify_user", "open_plan", "send_file"),
    *("kilo_local_recall", "kilo_memory_recall", "kilo_memory_save", "notebook_execute", "notebook_read"),
    *("repo_clone", "repo_overview", "semantic_search"),
)

sender, event, reply, effect_of = opencode.sender, opencode.event, opencode.reply, MANIFEST.effect_of
session_of = opencode.session_of
read = partial(opencode.read, variant=opencode.Variant(MANIFEST, _TOOLS, process_tools=("background_process",)))
