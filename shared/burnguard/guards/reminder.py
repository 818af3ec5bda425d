"""What the agent is told at the start of a session and after a compaction."""

from burnguard.guards.settings import anything_enforced, settings_for
from burnguard.policy import Policy
from burnguard.text import plain

_MAX_NAMES = 8
_UNDO = " If you destroy work by mistake, tell the user: `burn undo` may bring it back."


def reminder(policy: Policy, blocked: int = 0) -> str:
    """A few lines about the rules in force, or "" when nothing is enforced. `blocked` counts the denials so far."""
    rules = settings_for(policy.guards)
    lines = []
    if policy.guards.mode == "enforce":
        from burnguard.guards.source import RULE_IDS
        from burnguard.guards.source.rules import active

        stops = [rule.stops for name, rule in rules.active.items() if not name.startswith("self.")]
        in_source = [RULE_IDS[name] for name in active(rules.ast_rules)]
        lines = [
            f"burn guards this session. It stops {'; '.join(stops)}." * bool(stops) + _UNDO * policy.guards.undo,
            _listed("Also protected:", [*rules.guards.protected_files, *rules.directories.patterns]),
            _listed("Rulebooks:", list(rules.guards.rulebooks)),
            _listed("Rules for new code:", [name.partition(".")[2] for name in in_source if rules.is_on(name)], 12),
        ]
    if anything_enforced(policy) and any(name.startswith("self.") for name in rules.active):
        lines.append("Only the user may loosen burn, or change its policy or the hook settings.")
    if not any(lines):
        return ""
    times = "once" if blocked == 1 else f"{blocked} times"
    so_far = f"You have been blocked {times} in this session. " if blocked else ""
    return "\n".join([*filter(None, lines), f"{so_far}When blocked, take the way forward given, or stop and report."])


def _listed(opening: str, names: list[str], limit: int = _MAX_NAMES) -> str:
    """Some names come from a repository's policy, so they are kept short and plain."""
    shown = [plain(name[:80]) for name in names[:limit]]
    if len(names) > limit:
        shown.append(f"and {len(names) - limit} more")
    return f"{opening} {'; '.join(shown)}." if names else ""
