"""Point Codex at a job's proxy. It reads no variable for that, so it takes a `-c` option."""

import json
from collections.abc import Mapping

from burnguard.hosts.codex.settings import options_in, settings_in_force
from burnguard.jobs.clients import OPENAI, Redirect


def find(arguments: list[str], env: Mapping[str, str]) -> Redirect | None:
    settings = settings_in_force(arguments, env)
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
        options = options_in(arguments)  # The last `-c` for a key wins.
        return [*options, "-c", f"{key}={json.dumps(url)}", *arguments[len(options) :]]

    return Redirect(OPENAI, str(url), with_url)
