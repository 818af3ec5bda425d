"""The tools that a model's server runs itself and charges for, where a response's usage does not show them."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from burnguard.usage.model_names import pays_once_for_searches

_WITHOUT_PRICE = {"code_interpreter_call": "code container", "image_generation_call": "image tool"}


class ServerTools(NamedTuple):
    searches: int = 0
    file_searches: int = 0
    without_price: str = ""  # One whose fee depends on something that the response does not show.


NONE = ServerTools()


def in_output(types: Iterable[object]) -> ServerTools:
    """From the types of the items in the output of OpenAI's Responses API."""
    counts = Counter(map(str, types))
    without_price = next((name for kind, name in _WITHOUT_PRICE.items() if kind in counts), "")
    return ServerTools(counts["web_search_call"], counts["file_search_call"], without_price)


def in_grounding(model: str, queries: Iterable[str | None]) -> ServerTools:
    """Google charges for each different query of a search, but for its older models only once for the prompt."""
    count = len(set(filter(None, queries)))
    return ServerTools(min(count, 1) if pays_once_for_searches(model) else count)
