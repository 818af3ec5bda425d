"""What the agent is told at the start of a session and after a compaction."""

from burnguard.policy import Policy


def reminder(policy: Policy, blocked: int = 0) -> str:
    """A few lines, or none when no guard is enforced."""
    return ""
