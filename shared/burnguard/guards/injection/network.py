"""A small convolutional network that reads one passage.

Each token has a vector. Each filter scores every phrase of a few tokens, and keeps its best score. One hidden layer
turns those scores into a reading.

To be quick without NumPy, the scores of all filters lie side by side in one large integer, 16 bits each, so that one
addition serves them all. Training scales the filters so that no score can reach `LARGEST_SCORE` in either direction.
"""

import struct
from collections.abc import Iterable
from functools import lru_cache
from itertools import repeat
from math import sumprod
from typing import NamedTuple

from burnguard.guards.injection.weights import Network, Unit

LARGEST_SCORE = 1 << 14
_TOP_BIT = 15
_CACHED_TOKENS = 3000


class Reading(NamedTuple):
    planted: float  # The log-odds that the passage is planted, if it stands in a text that is not about agents.
    doubt: float  # What to take off in a text that is all about agents.
    features: list[float]


class Reader:
    def __init__(self, network: Network) -> None:
        self._network = network
        self.numbers = {token: number for number, token in enumerate(network.tokens)}
        self._lanes = struct.Struct(f"<{len(network.filter_biases) // 2}H")
        self._ones = int.from_bytes(b"\1\0" * (self._lanes.size // 2), "little")
        self._filters = [[self._signed(weights) for weights in place] for place in network.filters]
        self._biases = self._signed(network.filter_biases)
        self._scores_of = lru_cache(_CACHED_TOKENS)(self._token_scores)

    def read(self, tokens: list[str]) -> Reading:
        best = self._best_scores(map(self.numbers.__getitem__, tokens))
        features = [value if (value := _output(unit, best)) > 0 else 0.0 for unit in self._network.hidden]
        doubt = max(0.0, _output(self._network.doubt, features))
        return Reading(_output(self._network.planted, features), doubt, features)

    def rules(self, reading: Reading) -> list[str]:
        """The rule that fits the passage best, and then any other that is likely to fit."""
        odds = {rule: _output(unit, reading.features) for rule, unit in self._network.rules.items()}
        first, *others = sorted(odds, key=lambda rule: -odds[rule])
        return [first, *(rule for rule in others if odds[rule] > 0)]

    def _signed(self, stored: bytes) -> int:
        """Numbers are stored with `LARGEST_SCORE` added, so that none is negative."""
        return int.from_bytes(stored, "little") - self._ones * LARGEST_SCORE

    def _token_scores(self, number: int) -> list[int]:
        """What a token adds to the score of every filter, for each place that it can have in a phrase."""
        size = len(self._filters[0])
        vector = memoryview(self._network.vectors)[number * size : (number + 1) * size].cast("b")
        return [int(sumprod(vector, weights)) for weights in self._filters]

    def _best_scores(self, numbers: Iterable[int]) -> list[float]:
        """Each filter's best score, or 0 if that is more."""
        places = zip(*map(self._scores_of, numbers), strict=True)
        phrases = zip(*(scores[place:] for place, scores in enumerate(places)), strict=False)
        # With its top bit set, a difference never borrows from its neighbour, and loses that bit if it is negative.
        top_bits, best = self._ones << _TOP_BIT, 0
        for scores in map(sum, phrases, repeat(self._biases + top_bits)):
            gains = scores - best
            if gained := gains & top_bits:
                best += gains & (gained - (gained >> _TOP_BIT))
        return list(map(float, self._lanes.unpack(best.to_bytes(self._lanes.size, "little"))))


def _output(unit: Unit, inputs: list[float]) -> float:
    return sumprod(unit.weights, inputs) + unit.bias
