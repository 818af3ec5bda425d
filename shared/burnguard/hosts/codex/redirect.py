"""Point Codex at a job's proxy. It reads no variable for that, so it takes a `-c` option."""

import json
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

from burnguard.hosts.codex.manifest import MANIFEST
from burnguard.jobs.clients import OPENAI, Redirect


def find(arguments: list[str], env: Mapping[str, str]) -> Redirect | None:
    settings: dict[str, Any] = {}
    for layer in _layers(_before_dashes(arguments), env):
        _merge(settings, layer)
    provider = settings.get("model_provider", "openai")
    match provider, settings.get("model_providers"):
        case "openai", _:
            # After a ChatGPT login its requests go to another service, and only its credentials would tell.
            key, url = "openai_base_url", settings.get("openai_base_url") or OPENAI.default * ("CODEX_API_KEY" in env)
        case str(), dict(providers) if isinstance(providers.get(provider), dict):
            key, url = f"model_providers.{provider}.base_url", providers[provider].get("base_url", "")
        case _:
            return None

    def with_url(arguments: list[str], url: str) -> list[str]:
        options = _before_dashes(arguments)  # The last `-c` for a key wins.
        return [*options, "-c", f"{key}={json.dumps(url)}", *arguments[len(options) :]]

    return Redirect(OPENAI, str(url), with_url)


def _layers(options: list[str], env: Mapping[str, str]) -> Iterator[dict[str, Any]]:
    """Its settings. A later layer overrides an earlier one, and Codex itself reports one that is invalid."""
    names = ["config.toml", *(f"{profile}.config.toml" for profile in _values(options, "-p", "--profile"))]
    for name in [] if "--ignore-user-config" in options else names:
        with suppress(OSError, ValueError):
            yield tomllib.loads(Path(MANIFEST.folder(env), name).read_text("utf-8-sig"))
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


def _before_dashes(arguments: list[str]) -> list[str]:
    return arguments[: arguments.index("--")] if "--" in arguments else arguments
