"""What a model's name says by itself: who serves it, and which line and version it belongs to."""

import re
from typing import NamedTuple

# The patterns are compiled when first used, because a hook in a new process seldom needs any.
_BEDROCK = (
    r"(?:(?P<region>[a-z-]+)\.)?(?P<model>(?:anthropic|amazon|meta|openai|mistral|cohere|deepseek|qwen|moonshotai|xai"
    r"|zai|minimax|google|nvidia|writer|ai21)\.[a-z].*?)(?:-v\d|-v?\d:\d.*)?"
)
# Each group is a provider, and matches only names that no local server can be serving. An open-weight name, such as
# llama3 or gpt-oss, does not say who ran the model.
_CLOUD_NAMES = (
    r"(?P<anthropic>claude-)"
    r"|(?P<openai>ft-(gpt|o\d)|gpt-(?!oss|neo|j\b|2\b)|o\d\b|chatgpt-|codex-|computer-use|text-embedding-(\d|ada)|dall-e|sora\b)"
    r"|(?P<google>gemini-|imagen-|veo-)"
    r"|(?P<x_ai>grok-)"
    r"|(?P<cursor>composer-)"
    r"|(?P<github_copilot>mai-code-)"
    r"|(?P<deepseek>deepseek-(chat|reasoner)$)"
    r"|(?P<mistral>[a-z]+(stral|xtral).*-latest$|mistral-medium)"
    r"|(?P<moonshotai>moonshot-v\d)"
    r"|(?P<perplexity>sonar(-pro|-reasoning|-deep|$))"
    r"|(?P<openrouter>qwen[\d.]*(-coder|-vl)?-(max|plus|turbo))"
)
_ANTHROPIC_LINES = ("opus", "sonnet", "haiku", "fable")  # Some hosts leave out the first word.
# Ollama's tags, a count of parameters and the words of fine-tunes: people give their own copies famous names.
_OWN_COPY = r":(latest$|\d+(\.\d+)?[bm]\b|q\d|fp?16)|(?<!flash)-[ae]?\d+(\.\d+)?b\b|gguf|distill|-mlx\b"
_OPEN_WEIGHTS = r"llama|qwen|qwq|gemma|[sx]tral|deepseek|glm|kimi|minimax|gpt-oss|phi|granite|nemotron|smol"
# LM Studio and vLLM spell names as `maker/model` too, but with a size, with capitals or with another maker's name.
_OPENROUTER_ID = r"(deepseek|z-ai|moonshotai|minimax|qwen|amazon|cohere|openrouter)/[a-z\d.:-]+(?<!-next)"
_ROUTER_SUFFIX = r"(:(beta|thinking|nitro|floor|online|exacto|extended|free|batch|cloud))+$"
_DATE = r"(?:-v\d@|[-@])(20\d{6}|20\d\d-\d\d-\d\d|\d\d-20\d\d|[01]\d-[0-3]\d|00\d)(?![\da-z])"
_PARTS = r"[ae]?(?:\d+x)?\d+[a-z]+|[a-z]+|\d+"
# These words name a stage of release or an effort setting, which change no price.
_SAME_PRICE = frozenset(("latest", "preview", "beta", "exp", "v", "thinking", "low", "high", "xhigh", "default"))
_USUAL_MAKERS = {"claude": "anthropic", "gpt": "openai", "gemini": "google"}
SIZES = frozenset(("pro", "max", "ultra", "large", "medium", "small", "mini", "nano", "lite", "flash", "air"))
# By maker, a word of a model's name and the line that is one size below it. The first word that fits decides.
SMALLER_LINES = {
    "anthropic": {"sonnet": "claude-haiku", "opus": "claude-sonnet", "fable": "claude-opus"},
    "openai": dict.fromkeys(("nano", "mini", "luna"), "")
    | {"terra": "gpt-luna", "sol": "gpt-terra", "astra": "gpt-sol", "gpt": "gpt-mini"},
    "google": {"lite": "", "flash": "gemini-flash-lite", "pro": "gemini-flash"},
}


class Shape(NamedTuple):
    """All spellings of one model have the same shape, such as `claude-opus-4-5-20251101` and `claude-4.5-opus`."""

    line: frozenset[str]  # Its words, which include its size.
    version: tuple[str, ...]

    @property
    def age_order(self) -> tuple[int, tuple[str, ...]]:
        """Higher is newer. Minor versions compare as decimals do, since Grok 4.20 came before 4.3."""
        return int(self.version[0]) if self.version else -1, self.version[1:]


def shape_of(name: str) -> Shape:
    parts = re.findall(_PARTS, undated(name))
    version = [part for part in parts if part.isdigit()]
    while version[1:] and version[-1] == "0":
        version.pop()
    return Shape(frozenset(part for part in parts if not part.isdigit()) - _SAME_PRICE, tuple(version))


def bare_name(model: str) -> str:
    """In lower case, and without a suffix such as `[1m]`, a router's `vendor/` or an ARN's account."""
    name = model.lower().replace("[fast=true]", "-fast").partition("[")[0]
    return name.rpartition("/")[2].strip()


def listed_name(model: str) -> str:
    """The bare name, with all of Bedrock's regions and revisions spelt in one way."""
    name = bare_name(model)
    if name.startswith(_ANTHROPIC_LINES) and (short := re.fullmatch(r"([a-z]+?)(?:plan)?(-\d.*)?", name)):
        return f"claude-{short[1]}{short[2] or ''}"
    if name.startswith("ft:"):  # A fine-tuned model's owner and id follow its base model.
        return f"ft-{name.split(':')[1].rstrip('-')}"
    if ".ft-" in name:  # Azure's spelling of the same.
        return f"ft-{name.partition('.ft-')[0]}"
    if name.partition(".")[2][:1].isalpha() and (found := re.fullmatch(_BEDROCK, name)):
        return f"{'global' if found['region'] == 'global' else 'regional'}.{found['model']}"
    return name


def on_bedrock(name: str) -> str:
    """For the `listed_name` of a Bedrock id, the maker's own name for the model. Empty for any other name."""
    return name.split(".", 2)[-1] if name.startswith(("global.", "regional.")) else ""


def undated(name: str) -> str:
    return re.sub(_DATE, "", name)


def without_router_suffix(name: str) -> str:
    return re.sub(_ROUTER_SUFFIX, "", name) if ":" in name else name


def usual_maker(name: str) -> str:
    """A guess by the first word, which is right if that maker lists this very name."""
    return "" if name.startswith("gpt-oss") else _USUAL_MAKERS.get(name.partition("-")[0], "")


def maker_of(name: str) -> str:
    """The provider, if the name is that of a model which runs only in the cloud."""
    found = None if re.search(_OWN_COPY, name) else re.match(_CLOUD_NAMES, name)
    return (found.lastgroup or "").replace("_", "-") if found else ""


def is_open_weights(name: str) -> bool:
    return bool(re.search(_OWN_COPY, name) or re.search(_OPEN_WEIGHTS, name))


def is_openrouter_id(model: str) -> bool:
    if "/" not in model:
        return False
    if model.startswith(("openrouter/", "~")) or re.search(_ROUTER_SUFFIX, model.removesuffix(":cloud")):
        return True
    return bool(re.fullmatch(_OPENROUTER_ID, model)) and not re.search(_OWN_COPY, model)


def reports_reasoning_apart(model: str) -> bool:
    """Whether the model's own server leaves reasoning tokens out of the output that it reports."""
    return "gemini-" in model or "grok-" in model


def pays_once_for_searches(model: str) -> bool:
    return "gemini-1" in model or "gemini-2" in model
