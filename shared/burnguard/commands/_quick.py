"""Start quickly. Status bars run `burn status` and `burn usage --json` every few seconds."""

import sys
from collections.abc import Callable
from importlib import import_module
from types import ModuleType

# msgspec and pathlib load these for features that those commands do not use. That is a tenth of their time.
_UNUSED = ("msgspec.inspect", "msgspec._json_schema", "urllib.parse")


class _Deferred(ModuleType):
    """Stands for a module of functions, and imports the real one when one of them is called."""

    def __getattr__(self, name: str) -> Callable[..., object]:
        if name.startswith("__"):
            raise AttributeError(name)
        return lambda *args, **options: getattr(import_module(self.__name__), name)(*args, **options)


def import_libraries() -> None:
    """Import msgspec and pathlib without their unused parts. Whatever imports such a part later gets the real one."""
    if "msgspec" in sys.modules:
        return
    # msgspec does not need typing_extensions, but loads it if it is installed. None makes that import fail.
    stand_ins = {name: _Deferred(name) for name in _UNUSED} | {"typing_extensions": None}
    stand_ins = {name: module for name, module in stand_ins.items() if name not in sys.modules}
    sys.modules.update(stand_ins)  # type: ignore[arg-type]
    try:
        import_module("pathlib")
        vars(import_module("msgspec")).pop("inspect", None)
    finally:
        for name in stand_ins:
            del sys.modules[name]
