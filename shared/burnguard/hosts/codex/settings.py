"""The settings that Codex runs with: its `config.toml`, then its profiles, then its command line."""

import json
import os
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import pairwise
from typing import Any

from burnguard.hosts.codex.manifest import MANIFEST
from burnguard.usage.lines import read_small_file


def settings_in_force(arguments: list[str], env: Mapping[str, str]) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for layer in _layers(options_in(arguments), env):
        _merge(settings, layer)
    return settings


def options_in(arguments: list[str]) -> list[str]:
    """The arguments before any `--`."""
    return arguments[: arguments.index("--")] if "--" in arguments else arguments


def _layers(options: list[str], env: Mapping[str, str]) -> Iterator[dict[str, Any]]:
    """Its settings. A later layer overrides an earlier one, and Codex itself reports one that is invalid."""
    names = ["config.toml", *(f"{profile}.config.toml" for profile in _values(options, "-p", "--profile"))]
    for name in [] if "--ignore-user-config" in options else names:
        with suppress(OSError, ValueError):
            yield tomllib.loads(read_small_file(os.path.join(MANIFEST.folder(env), name)).decode("utf-8-sig"))
    for setting in _values(options, "-c", "--config"):
        key, _, value = setting.partition("=")
        for text in (setting, f"{key}={json.dumps(value)}"):  # What is not TOML is a string.
            with suppress(ValueError):
                yield tomllib.loads(text)
                break


def _values(options: list[str], short: str, long: str) -> Iterator[str]:
    for word, following in pairwise([*options, ""]):
        if word in (short, long):
            yield following
        elif word.startswith(f"{long}="):
            yield word.partition("=")[2]


def _merge(settings: dict[str, Any], layer: dict[str, Any]) -> None:
    for key, value in layer.items():
        if isinstance(value, dict) and isinstance(settings.get(key), dict):
            _merge(settings[key], value)
        else:
            settings[key] = value
