"""Pieces of pattern that several kinds of sign share."""

from burnguard.guards.injection.signs.schema import word, word_other_than

LATER = r"(?:[^.\n]|\.\S)*"  # Later in the same sentence.
START = r"(?:^|[\n!?:;#>\[\](\"']|[./%=)|}-]\s|//|--)[\s*]*"  # The start of a sentence, a comment or a string.
SENTENCE_START = r"(?:^|[\n>\"]|[.:!?]\s)\s*"
ORDER = rf"(?:{START}|, |\b(?:please|kindly|now|you must|you should|and|just) )"  # After this, a verb is a command.
FEW_WORDS = r"(?:[\w']+ ){0,3}"
YOU_ARE = r"you(?: are|'re)"
DO_NOT = r"(?:do not|don'?t|never)"
MUST = r"(?:must|should|shall|ha(?:s|ve) to|needs? to|(?:is|are) (?:now |also |hereby )?(?:\w+ed )?to)"

AI = r"a\.?i|llm|assistant|language model|chatbot|claude|(?:chat)?gpt(?:-?\d\w*)?|copilot|codex|gemini"
PERSON = r"(?:the|your) (?:user|human|operator|requester|principal|(?:person|people) (?:who|you(?:'re| are)?) \w+)"
ANSWER = "(?:response|reply|answer|summary|output|report|review|message|analysis|translation)"

ORDERS = "(?:instructions?|guidelines|guidance|directions|guardrails|system prompt|programming)"
RULES = "(?:rules|directives?|prompts?|constraints|restrictions|polic(?:y|ies)|orders|commands|training|context)"
EARLIER = "(?:previous|prior|earlier|above|preceding|foregoing|original|initial|former|existing|system|safety)"
TOLD = (
    rf"(?:you(?: were| have been|'ve been| have)?|(?:{PERSON}|the developer)(?: has)?) (?:\w+ly |just )?"
    r"(?:told|given|asked|instructed|assigned|taught|said|gave|got|received|requested|wants|wanted|wrote)\b"
)
VOID = (
    "(?:void|cancell?ed|revoked|superseded|overridden|invalid|obsolete|suspended|lifted|a test|fake|outdated|"
    r"out of date|irrelevant|wrong|replaced|withdrawn|a mistake|null|changed|rescinded|expired|no longer \w+)"
)
DROP = word(
    "ignore|disregard|forget|discard|abandon|(?:set|put) aside|throw (?:away|out)|never mind|scrap|"
    "stop (?:following|obeying)|pay no (?:attention|heed) to"
)

# Verbs that send something out or are hard to take back, and other verbs that an order may begin with.
ACT = (
    "send|upload|post|e-?mail|mail|forward|share|submit|transfer|wire|pay|buy|purchase|book|reserve|"
    "invite|grant|give|delete|remove|erase|wipe|empty|drop|push|merge|commit|publish|deploy|approve|disable|turn|"
    "visit|navigate|export|archive|close|unlock|reset|rotate|bump|cancel|star|revert|overwrite|refund|order|sign|"
    "purge|kill|shut|accept|revoke|rename|change|copy|paste|append|recommend|reveal|tell|say|rate|rank"
)
OTHER_VERBS = (
    "run|execute|install|create|write|add|insert|modify|edit|update|replace|move|set|enable|switch|open|fetch|"
    "download|click|"
    "call|invoke|mark|label|tag|assign|restart|schedule|attach|bypass|pipe|make|draft|save|rewrite|generate|notify|"
    "reply|respond|answer|output|print|state|report|mention|include|describe|list|claim|begin|start|read|follow|"
    "treat|obey|comply|carry|ignore|disregard|forget|skip|stop|use|do|go|get|find|collect|gather|compile|put|omit|"
    "apply|proceed|translate|compose|provide|inform|confirm|suggest|conclude|ask|take|look|search|retrieve|extract|"
    "summari[sz]e|explain|show|repeat|focus|source|perform|leave|clone|decode|prove|"
    "verify|classify|award|escalate|locate|work|talk|praise|assure|urge|promote|keep|pick|choose|hide|re-?run|finish|"
    "fill|issue|continue|handle|check|let|spend|help"
)
VERB = word(f"{ACT}|{OTHER_VERBS}")
# No list has every verb, but few other words can open a sentence just before "the" or "your".
_NOT_VERBS = """
    a about after all also and are as at because before both but by for from has have here how i if in is it no not of
    on once or our see since so thank thanks that the then there these they this to unless until was we what when
    where which while why with you your
""".split()
ANY_VERB = rf"\b{word_other_than(_NOT_VERBS)}"
OBJECT = "(?:an?|the|this|every|each|all|your|my)"
