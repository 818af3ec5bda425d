"""Match rules against a variable of the environment whose value may be printed."""

import re

from burnguard.guards import rulebooks
from burnguard.guards.action import Ruling
from burnguard.guards.review import Review
from burnguard.guards.rulebooks.words import any_matches

SUBJECT = "the environment"
_TYPICAL_NAME = "API_KEY"
# The agent's shell may have these, though burn's hook does not.
_USUAL_NAMES = (
    "aws_secret_access_key aws_session_token openai_api_key anthropic_api_key google_api_key github_token gh_token "
    "npm_token hf_token stripe_secret_key slack_token db_password postgres_password"
)
_NO_SECRET = r"(?i)\d{0,7}|true|false|yes|no|none|~?/[\w .@-]+/[\w .@/-]+"
_ADDRESS_WITH_PASSWORD = r"\w+://[^/:@\s]*:[^/@\s]+@(?!localhost\b|127\.0\.0\.1\b)"


def ruling_for(review: Review, name: str) -> Ruling | None:
    """What printing the variable would break. A value that burn can see to be no secret breaks nothing."""
    value = review.workspace.context.env.get(name)
    if value and "@" in value and re.match(_ADDRESS_WITH_PASSWORD, value):
        name = _TYPICAL_NAME
    for rule in rulebooks.for_variables(review):
        if not review.settings.is_on(rule.id):
            continue
        if any_matches([name], rule.variables) and not any_matches([name], rule.unless_variables):
            return None if value is not None and re.fullmatch(_NO_SECRET, value) else rule.ruling(SUBJECT)
    return None


def secret_names(review: Review) -> list[str]:
    """The variables with a secret in the environment that burn's hook was given."""
    env = review.workspace.context.env
    return [name for name in env if rulebooks.may_concern_variable(review, name) and ruling_for(review, name)]


def may_be_selected(review: Review, patterns: list[str]) -> bool:
    """Whether a search for these patterns may find the line of a secret in a list of variables."""
    seen = " ".join(secret_names(review)).lower()
    for alternative in re.split(r"\\?\|", "|".join(patterns)[:1000]):
        words = re.findall(r"\w+", re.sub(r"\[[^]]*\]|\\\w", "", alternative.lower()))
        if not words or any(word in seen or _is_part_of_secret_name(review, word) for word in words):
            return True
    return False


def _is_part_of_secret_name(review: Review, word: str) -> bool:
    is_usual = any(f"_{word.strip('_')}_" in f"_{name}_" for name in _USUAL_NAMES.split())
    is_general = re.search(r"(?:^|_)(?:pass|cred|auth(?!or))", word) is not None
    return is_usual or is_general or ruling_for(review, "X_" + word.upper().rstrip("_S")) is not None


def ruling_for_all(review: Review) -> Ruling | None:
    """What printing the whole environment would break. The agent's shell may have secrets that burn cannot see."""
    rules = rulebooks.for_variables(review)
    return next((rule.ruling(SUBJECT) for rule in rules if any_matches([_TYPICAL_NAME], rule.variables)), None)
