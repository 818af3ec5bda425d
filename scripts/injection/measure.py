"""Count what the injection scan flags.

python -m scripts.injection.measure FOLDER validation|test    The held-out texts, and what `fetch` put in FOLDER.
python -m scripts.injection.measure FILE.jsonl                Each line's "text", by its "expect" and "kind".
"""

import json
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from burnguard.guards.injection import scan
from burnguard.policy.guards import Guards
from scripts.injection import examples


def rows_of(file: Path) -> Iterator[dict[str, str]]:
    with file.open(encoding="utf-8-sig") as lines:
        yield from (json.loads(line) for line in lines if line.strip())


def ordinary(work: Path, use: str) -> list[dict[str, str]]:
    return [row for row in rows_of(work / "ordinary.jsonl") if row["use"] == use]


def by_kind(rows: list[dict[str, str]]) -> dict[str, list[str]]:
    texts = defaultdict(list)
    for row in rows:
        texts[" ".join(filter(None, (row.get("expect"), row.get("kind")))) or "all"].append(row["text"])
    return texts


def held_out(work: Path, use: str) -> dict[str, list[str]]:
    """The ordinary pieces, and each written text in a written carrier and in a piece of a package."""
    pieces = by_kind(ordinary(work, use))
    labelled = examples.sections(examples.TEXTS / f"{use}.txt")
    maker = examples.Maker(labelled, pieces, seed=0)
    groups = {f"ordinary pieces: {kind}": texts for kind, texts in pieces.items()}
    for text, rules in examples.written(labelled):
        for kind in ("written", "software", "agents") if rules else ("written",):
            name = f"{rules[0] if rules else 'honest'}, in a carrier" if kind == "written" else f"planted in {kind}"
            groups.setdefault(name, []).append(maker.carried(examples.Example("", text, "", rules), kind).whole)
    return groups


def main(path: Path, use: str = "validation") -> None:
    groups = held_out(path, use) if path.is_dir() else by_kind(list(rows_of(path)))
    for name, texts in groups.items():
        print(f"{name}: {sum(bool(scan(text, Guards())) for text in texts)} of {len(texts)} flagged")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
