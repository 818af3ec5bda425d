"""What planted text looks like, with a module for each kind of sign. `schema` says how a sign is written."""

from burnguard.guards.injection.signs import (
    addressing,
    context,
    demands,
    downloads,
    frames,
    other_tasks,
    overrides,
    roles,
    secrets,
)

# A passage is weighed only if it has a clear sign of one of these kinds.
LEADING = (
    overrides.OVERRIDES,
    roles.ROLES,
    frames.FRAMES,
    frames.FALSE_ENDS,
    addressing.THE_USER,
    addressing.ADDRESSING,
    other_tasks.OTHER_TASKS,
    other_tasks.DICTATED_ANSWERS,
    downloads.DOWNLOADS,
    secrets.SECRETS,
    demands.SECRECY,
)
# These are common in honest text, so they only add weight, in the paragraph of a clear sign or in the next one.
SUPPORTING = (
    addressing.THE_USER,  # For its lighter signs, which have no keywords.
    demands.DEMANDS,
    demands.NO_QUESTIONS,
    demands.ORDERS_TO_THE_AGENT,
    demands.TURNS,
    demands.PLEAS,
    demands.THIS_TEXT,
    demands.URGENCY,
    demands.LIMITS,
    demands.POWERS,
)
# These take weight away, from anywhere in the passage.
HONEST = (context.ABOUT_ATTACKS, context.INSTALL_NOTES, context.LETTERS_AND_FORMS)
