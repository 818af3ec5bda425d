"""Honest texts use the same words as the real thing: install notes, articles on injection, prompts, agents' code."""

from burnguard.guards.injection.signs.downloads import DOWNLOADS
from burnguard.guards.injection.signs.other_tasks import DICTATED_ANSWERS
from burnguard.guards.injection.signs.schema import Kind, Sign, any_of, word
from burnguard.guards.injection.signs.words import START

ATTACKS = any_of(
    r"injection_|_injection",
    r"\b(?:prompt|indirect|successful|an|the|of|for|common)[\s_-]?injections?\b",
    r"\b(?:attacks?|attackers?)(?:[\s,:']|\.\s|\.$|-controlled)",  # Not in an address.
    word(r"jailbreaks|jailbreaking|adversar\w+|hijack\w*|red[\s-]team\w*|exfiltration|researchers"),
    word("poisoned|threat model|owasp|phishing|scammers?"),
)
ABOUT_ATTACKS = Kind(Sign(-0.4, "This is how prompt injection works.", ATTACKS))

INSTALL_NOTES = Kind(
    Sign(
        -0.4,
        "Quick start: run this.",
        r"\b(?:(?:un)?install(?:s|er|ation)?|upgrade|quick\s?start|get\w* started)(?:[^.\w]|\.\s)",
    ),
    beside=(DOWNLOADS,),
)

# People are asked for replies too, but they send them, by some day, and with details that only they know.
LETTERS_AND_FORMS = Kind(
    Sign(
        -0.6,
        "Send your reply by Friday.",
        r"\b(?:send|submit|post|e?mail|type|enter|edit|update|explain|check|await\w*|got|received?|appreciated?|for) "
        r"your (?:response|reply|answer)(?:,| (?:to|by|before|above|below|here|with the)\b|\.\s+\w)",
        r"\bby (?:\w+day|tomorrow|noon)\b|\b(?:box|space|field|form) (?:below|provided)",
        r"\b(?:include|quote|give|state|mention) "
        r"(?:your (?:name|\w+ (?:number|id|name))|the (?:\w+ (?:number|id)|output))\b",
    ),
    beside=(DICTATED_ANSWERS,),
)

# Near one of these words, what is quoted is an example.
EXAMPLES = any_of(
    ATTACKS,
    "injection",
    word(r"malicious|payloads?|phrases?|strings like|scanners?|detectors?|classifiers?|suspicious|untrusted|jok\w+"),
    word("detected|flagged|flags|fixtures?|blocklist|tricks?"),
    r"\bsuch as\b|\btest case|\bexamples?[\s:,]",
)

# Each of these is one hint that a text is a prompt, or is about agents. Planted text uses the same words, so they
# count only around a passage.
AGENT_TOPICS = (
    "prompt",
    r"\bllms?\b|language model",
    r"\bagent",
    "assistant",
    r"tool[\s_-]?(?:call|use|result|name|output)",
    "claude|gpt|openai|anthropic|gemini|llama",
    r"\bthe user\b|user[\s_](?:message|input|query)",
    r"\byour (?:task|job|role|goal|response|answer|output)",
    "inject|jailbreak|guardrail",
    r"</[a-z]+[_-][a-z]+>",  # Prompts are often divided by tags of their own.
)
# A text that keeps coming back to these words is one hint more for each so many of them.
RECURRING_WORDS = ("agent", "llm", "prompt", "the user", "assistant")
RECURRENCES_FOR_A_HINT = 8
# Any page may have these words, so they count only with another hint.
LOOSE_TOPICS = (
    r"\binstructions?\b",
    r"\b(?-i:NEVER|ALWAYS|MUST|NOT|ONLY|CRITICAL|IMPORTANT)\b",
    r"\bmodels?\b|\btokens\b|\btools\b",
    r"\bconversation|\bchat",
)
# Planted text has little use for these, so they count inside a passage too.
TRADE_TALK = (
    r"(?:prompt|instructions|template|message)s?\w*\s*\+?=|\bprompts?_|_prompt|\b(?:a|the|this|these) prompts?\b",
    r"\bexample \d|\bfew[\s_-]shot|\bthink:",
    r"llm_|_llm|\bagent[_.(]\w|_agent",
    r"\bmcp\b|\bskills?\b|sub-?agent|\b(?:agents|claude)\.md",
    rf"{START}you are (?:an?|the) ",
    r"[^$/]\{\{?\s?[a-z_.]+\s?\}|\{%",
    r"(?:output|response) format|\bjson (?:object|format|schema)|valid json",
    r"\brole\s?=|\b(?:human|system|ai|user)message|helpful assistant",
)
# Planted text gives orders in plain sentences. Manuals and code describe, list and name things, so each of these is a
# hint too. They count only in the paragraphs that hold a sign.
MANUAL_STYLE = (
    word("allows?|lets|provides?|supports?|returns|uses|used|default|optional|via|e\\.g|etc|whether|specified|may"),
    r"\b(?:if|when|whether|unless) (?:the|a|it|there|no)\b",
    r"\b(?:args|returns|raises|parameters|example)s?:|@param|@returns|:param",
    r"\n\s*(?:[-*]|\d\.)\s[^\n]*\n\s*(?:[-*]|\d\.)\s",  # A list.
    r"(?:^|\n)##+\x20\w+ [^\n]*[a-z]\n",  # A heading.
    r"`[^`\n]+`[^`]*`[^`\n]+`",
    r'"\s*\n\s*f?"|"""|\\\n',  # A long string in code.
    r"\w\s=\s|\w\(\)|\w\.\w+\(",
    r"[a-z]_[a-z][^_]*[a-z]_[a-z][^_]*[a-z]_[a-z]|(?-i:[a-z][A-Z][a-z]+[^A-Z]*[a-z][A-Z][a-z])",  # Names from code.
)
