"""The guards' one entry point."""

from burnguard.guards.action import Action, Judgement, Place
from burnguard.policy import Policy


def judge(action: Action, place: Place, policy: Policy) -> Judgement:
    return Judgement()
