"""The most output that a request may be given, which it reserves while it is in flight."""

from typing import Any

DEFAULT_OUTPUT_CAP = 32_000  # For a request that sets none. It is as much as coding agents commonly ask for.
_LARGEST = 1_000_000

# Some APIs keep their settings in an object of their own: Ollama, the Gemini API, Bedrock, Titan and SGLang.
_SECTIONS = frozenset(
    """options generationConfig generation_config inferenceConfig textGenerationConfig sampling_params
    parameters""".split()  # noqa: SIM905
)
_CAPS = frozenset(
    """max_tokens max_completion_tokens max_output_tokens maxOutputTokens maxTokens maxTokenCount max_new_tokens
    max_tokens_to_sample max_gen_len n_predict num_predict""".split()  # noqa: SIM905
)
_CHOICES = frozenset(("n", "best_of", "candidateCount", "candidate_count"))


def output_cap(fields: dict[str, Any]) -> int:
    """In tokens, over all the answers that the request asks for."""
    settings = fields
    for name in _SECTIONS.intersection(fields):
        if type(section := fields[name]) is dict:
            settings = settings | section
    prompt = fields.get("prompt")
    prompts = len(prompt) if type(prompt) is list and prompt and type(prompt[0]) is not int else 1
    return (_largest(settings, _CAPS) or DEFAULT_OUTPUT_CAP) * (_largest(settings, _CHOICES) or 1) * prompts


def _largest(settings: dict[str, Any], names: frozenset[str]) -> int:
    """0 if none is set. Local servers take -1 for no limit."""
    largest = 0
    for name in names.intersection(settings):
        if type(value := settings[name]) in (int, float) and value > largest:
            largest = int(min(value, _LARGEST))
    return largest
