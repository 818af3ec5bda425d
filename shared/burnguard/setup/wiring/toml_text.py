"""Edit TOML where it stands, so that the administrator's layout and comments stay as they are."""

import tomllib
from typing import Any

from burnguard.setup.wiring.contract import Keys, Settings


class TomlText:
    def load(self, text: str) -> Any:
        return tomllib.loads(text)

    def dump(self, settings: Settings) -> str:
        import tomlkit

        return tomlkit.dumps(settings)

    def add(self, text: str, keys: Keys, value: Any) -> str:
        if len(keys) == 1 and isinstance(value, dict):  # A new table goes at the end, from where `remove` can cut it.
            return text + self._table(text, keys[0], value)
        document, holder = _opened(text, keys)
        if isinstance(holder, list):
            holder.append(value)
        else:
            holder[keys[-1]] = value
        return _ending_like(text, document.as_string())

    def replace(self, text: str, keys: Keys, value: Any) -> str:
        document, holder = _opened(text, keys)
        holder[keys[-1]] = value
        return _ending_like(text, document.as_string())

    def remove(self, text: str, keys: Keys) -> str:
        value = self.load(text)[keys[0]]
        if len(keys) == 1 and text.endswith(table := self._table(text, keys[0], value)):
            return text.removesuffix(table)
        document, holder = _opened(text, keys)
        del holder[keys[-1]]
        return _ending_like(text, document.as_string())

    def _table(self, text: str, key: str | int, value: Any) -> str:
        return ("\n" + self.dump({str(key): value})).replace("\n", "\r\n" if "\r\n" in text else "\n")


def _ending_like(before: str, after: str) -> str:
    """The library ends the last line when it edits next to it, and `uninstall` must give back the same bytes."""
    return after if before.endswith("\n") else after.removesuffix("\n").removesuffix("\r")


def _opened(text: str, keys: Keys) -> tuple[Any, Any]:
    """The document, and the table or list in it that holds the last key."""
    import tomlkit

    holder: Any
    document = holder = tomlkit.parse(text)
    for key in keys[:-1]:
        holder = holder[key]
    return document, holder
