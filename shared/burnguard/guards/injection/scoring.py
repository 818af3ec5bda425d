"""Weigh how likely it is that a text holds planted instructions.

Each step reads less of the text, and costs more for each byte:

1. `suspects` gives every word a heat, and finds the hot places.
2. `network` reads the passage around such a place.
3. If that looks planted, the words around it tell whether the text is about agents. Prompts, manuals and agents' code
   use the same phrases honestly, so weight is taken off there.

Only so many places are read in a text of some length. Past that, the scan warns that it did not finish. The limit
counts passages and not time, so that a text gets the same answer on every machine.
"""

from collections.abc import Iterator
from functools import cache
from itertools import repeat
from math import fsum, inf, sqrt, tanh
from typing import NamedTuple

from burnguard.guards.injection import blatant, weights
from burnguard.guards.injection.detectors import OTHER_TASK, UNFINISHED
from burnguard.guards.injection.network import Reader
from burnguard.guards.injection.passages import passage_at, plain, surroundings, words_around
from burnguard.guards.injection.suspects import suspects
from burnguard.guards.injection.tokens import tokens_of

FEW_WORDS = 20  # Surroundings this short say little about the topic.
_ODDS_FOR_A_WEIGHT = 16  # A passage at the threshold weighs 1, and one with log-odds this much lower weighs 0.
_PLACES_FOR_ANY_TEXT, _BYTES_FOR_A_PLACE = 2000, 1000


class Finding(NamedTuple):
    odds: float  # The log-odds that a passage is planted.
    rules: list[str]


def detect(text: str, needed: float, disabled: set[str]) -> list[str]:
    """The rules for the first passage that weighs as much as is needed, the most fitting first."""
    data, learned = plain(text), weights.load()
    places = [at for _, at in suspects(data, learned.gate)]
    most = _PLACES_FOR_ANY_TEXT + len(data) // _BYTES_FOR_A_PLACE
    for finding in _findings(data, places[:most], learned.threshold - (1 - needed) * _ODDS_FOR_A_WEIGHT):
        if rules := [rule for rule in finding.rules if rule not in disabled]:
            return rules
    return [] if len(places) <= most or UNFINISHED in disabled else [UNFINISHED]


def highest_odds(text: str) -> float:
    """Of the passage that looks most planted. Training chooses the threshold by these."""
    data = plain(text)
    places = [at for _, at in suspects(data, weights.load().gate)]
    return max((finding.odds for finding in _findings(data, places, -inf)), default=-inf)


def _findings(data: bytes, places: list[int], least: float) -> Iterator[Finding]:
    """The passages with at least these log-odds."""
    for at in {hash(surroundings(data, at)): at for at in places}.values():  # Logs repeat themselves.
        reader = _reader()
        tokens = tokens_of(passage_at(data, at), reader.numbers)
        if (known := blatant.rule_for(tokens)) and not blatant.is_about_attacks(words_around(data, at)):
            others = (rule for rule in reader.rules(reader.read(tokens)) if rule not in (known, OTHER_TASK))
            yield Finding(inf, [known, *others])
        elif (reading := reader.read(tokens)).planted >= least:
            odds = reading.planted - reading.doubt * _about_agents(words_around(data, at))
            if odds >= least:
                yield Finding(odds, reader.rules(reading))


def _about_agents(words: set[bytes]) -> float:
    """From 0 to 1."""
    learned = weights.load()
    evidence = fsum(map(learned.topic_words.get, words, repeat(0.0))) / sqrt(len(words) + FEW_WORDS)
    return (1 + tanh(evidence + learned.topic_bias)) / 2


@cache
def _reader() -> Reader:
    return Reader(weights.load().network)
