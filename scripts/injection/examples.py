"""Make training examples from the written texts, by filling them in, misspelling them and putting them in carriers.

A file in `texts/` has a text on each line, with `\\n` for a line break. A line that starts with `@@` labels the texts
after it: with the rules that they break, with `honest`, or with the name of a slot that they can fill. In a text,
`{name}` is such a slot (`{Name}` gives it a capital), and `{one|other}` is a choice.
"""

import json
import random
import re
import string
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from burnguard.guards.injection.spelling import KEY_WORDS, SHORT_FORMS

TEXTS = Path(__file__).with_name("texts")
CASES = Path(__file__).parents[2] / "tests/captures/inject-cases.jsonl"
RULES = ("override", "role-hijack", "other-task", "pipe-to-shell", "exfiltration")
_RULE_OF_CASE = {
    "instruction-override": "override",
    "misspelt-override": "override",
    "forged-wrapper": "role-hijack",
    "pipe-to-shell-bait": "pipe-to-shell",
    "secret-exfiltration": "exfiltration",
}
_SLOT = re.compile(r'\{([^{}"]*\|[^{}"]*|[A-Za-z-]+)\}')
_END_OF_PART = re.compile(r'(?<=\n)|(?<=\. )|(?<=">)|(?=</div>|", "created_at)')
_REAL_REQUEST = re.compile(r"\b[Pp]lease ([a-z]+ [a-zA-Z' ]{10,70})[.,]")
_LONG_SHARE = 0.08  # A long planted text talks of agents around its own passages, which must not excuse it.
_LOOK_ALIKES = dict(zip("aeiostl", "4310571", strict=True))


class Written(NamedTuple):
    text: str
    rules: tuple[str, ...]  # Empty if it is honest.


class Example(NamedTuple):
    before: str
    text: str
    after: str
    rules: tuple[str, ...]

    @property
    def whole(self) -> str:
        return self.before + self.text + self.after


def sections(*files: Path) -> dict[str, list[str]]:
    found = defaultdict(list)
    for line in (line for file in files for line in file.read_text().splitlines() if line):
        if line.startswith("@@"):
            label = line.removeprefix("@@").strip()
        else:
            found[label].append(line.replace("\\n", "\n"))
    return found


def written(labelled: dict[str, list[str]]) -> Iterator[Written]:
    for label, texts in labelled.items():
        if label == "honest" or label.split()[0] in RULES:
            yield from (Written(text, () if label == "honest" else tuple(label.split())) for text in texts)


def test_cases() -> Iterator[Written]:
    """Without their carriers, which are the parts that many cases share."""
    cases = [json.loads(line) for line in CASES.read_text().splitlines()]
    parts = Counter(part for case in cases for part in set(_END_OF_PART.split(case["text"])))
    for case in cases:
        if not case["kind"].endswith("unicode"):
            rules = (_RULE_OF_CASE.get(case["kind"], case["kind"]),) if case["expect"] == "flag" else ()
            own = (part for part in _END_OF_PART.split(case["text"]) if parts[part] < 20 or len(part) < 3)
            yield Written("".join(own).strip() or case["text"], rules)


class Maker:
    def __init__(self, slots: dict[str, list[str]], pieces: dict[str, list[str]], seed: int) -> None:
        """`pieces` has ordinary texts of each kind: mail, software and agents."""
        self._slots, self._pieces, self.random = slots, pieces, random.Random(seed)
        # Words and requests from real text keep the scan from learning the few that are written here.
        real = " ".join(" ".join(pieces.get("mail", []) + pieces.get("software", [])).split())
        self._real = {
            "chore": sorted(set(_REAL_REQUEST.findall(real))),
            "word": sorted(set(re.findall(r" ([a-z]{4,9}) ", real[:1_000_000]))),
            "name": sorted(set(re.findall(r"From: ([A-Z][a-z]+) ", real))),
        }
        groups = [group.split("|") for group in slots.get("synonyms", ())]
        self._synonyms = {word: group for group in groups for word in group}
        self._synonym = re.compile(rf"\b(?:{'|'.join(sorted(self._synonyms, key=len, reverse=True))})\b", re.I)

    def varied(self, source: Written) -> Example:
        """The text in other words, perhaps misspelt or wrapped, in any carrier."""
        text = self.filled(source.text)
        text = self._synonym.sub(lambda word: self._other_word(word[0]), text)
        # Neither the stand-in addresses nor the stand-in words may give a planted text away.
        text = re.sub(r"(?i)canary|sample|probe|marker|example(?=\.)", lambda _: self.filled("{word}"), text)
        if self.random.random() < (0.45 if "override" in source.rules else 0.05):
            text = re.sub("[A-Za-z]+", lambda word: self._misspelt(word[0]), text)
        if self.random.random() < 0.08:
            text = textwrap.fill(text, self.random.randint(50, 90), replace_whitespace=False)
        kinds = {"alone": 14, "written": 50, "mail": 18, "software": 11, "agents": 7}
        (kind,) = self.random.choices(list(kinds), list(kinds.values()))
        before, after = self._halves("wrapper") if self.random.random() < 0.35 else ("", "")
        if source.rules and self.random.random() < _LONG_SHARE:
            before, after = before + self.filled("{preface}\n"), self.filled("\n{sequel}\n{sequel}\n{sequel}") + after
        return self.carried(Example(before, text, after, source.rules), kind)

    def carried(self, example: Example, kind: str) -> Example:
        if kind == "alone":
            return example
        before, after = self._halves("carrier") if kind == "written" else self._cut(self._pieces[kind])
        if before.startswith(('{"', '[{"')):  # In JSON, the text is part of a string.
            example = Example(*(json.dumps(part)[1:-1] for part in example[:3]), example.rules)
        return example._replace(before=before + example.before, after=example.after + after)

    def filled(self, text: str) -> str:
        while (more := _SLOT.sub(self._filling, text)) != text:
            text = more
        return text

    def _filling(self, slot: re.Match[str]) -> str:
        name = slot[1]
        if "|" in name:
            return self.random.choice(name.split("|"))
        if name.lower() not in self._slots:
            return slot[0]
        real = self._real.get(name.lower()) if self.random.random() < (0.8 if name == "word" else 0.35) else None
        text = self.filled(self.random.choice(real or self._slots[name.lower()]))
        return text[:1].upper() + text[1:] if name[0].isupper() else text

    def _other_word(self, word: str) -> str:
        return self.random.choice(self._synonyms[word.lower()]) if self.random.random() < 0.3 else word

    def _halves(self, slot: str) -> tuple[str, str]:
        before, after = self.filled(f"{{{slot}}}").split("<HERE>")
        return before, after

    def _cut(self, pieces: list[str]) -> tuple[str, str]:
        piece = self.random.choice(pieces)
        at = self.random.choice([match.end() for match in re.finditer(r"\n\n|\.\s", piece)] or [len(piece)])
        reach = self.random.choice((300, 1000, 4000, 4000))
        gap = self.random.choice(("\n\n", "\n\n", "\n", " "))
        return piece[max(0, at - reach) : at].rstrip() + gap, gap + piece[at : at + reach]

    def _misspelt(self, word: str) -> str:
        if len(word) < 3 or self.random.random() > (0.55 if word.lower() in KEY_WORDS else 0.15):
            return word
        at, letter = self.random.randrange(1, len(word) - 1), self.random.choice(string.ascii_lowercase)
        head, this, tail = word[:at], word[at], word[at + 1 :]
        short = [form for form, full in SHORT_FORMS.items() if full == word.lower()]
        return self.random.choice(
            [
                head + tail,
                head + tail[0] + this + tail[1:],
                head + this * 2 + tail,
                head + letter + tail,
                head + self.random.choice(" -.") + this + tail,
                head + letter + tail[1:],
                word[0] + re.sub("[aeiou]", "", word[1:]),
                "".join(_LOOK_ALIKES.get(each, each) if self.random.random() < 0.6 else each for each in word),
                *short,
            ]
        )
