"""The signs' patterns, compiled for RE2, whose time is linear in the text."""

from collections.abc import Iterable

import re2  # type: ignore[import-untyped]

_SPACE = r"[\s*][\s*#/>]*"  # Words may be set in bold, or wrap to the next line of a comment.


class PatternSet[Label]:
    """Many patterns, which are all looked for in one pass."""

    def __init__(self, labelled: Iterable[tuple[str, Label]]) -> None:
        options = re2.Options()
        options.encoding = re2.Options.Encoding.LATIN1  # Bytes make a far smaller automaton than code points.
        options.case_sensitive = False
        options.max_mem = 16 << 20
        options.log_errors = False
        self._set = re2.Set.SearchSet(options)
        self._labels: list[Label] = []
        for pattern, label in labelled:
            self._set.Add(pattern.replace(" ", _SPACE).encode())
            self._labels.append(label)
        self._set.Compile()

    def labels_in(self, text: str) -> list[Label]:
        found = self._set.Match(text.encode(errors="replace"))
        return [self._labels[index] for index in found] if found else []
