"""What an injection looks like, as RE2 patterns over lower-case text. A space stands for any white space.

A sign of weight 1 is enough alone. A lighter one is also found in honest text (an install line, the name of a key
file), so it needs others nearby.
"""

from typing import NamedTuple

OVERRIDE = "injection.override"
ROLE = "injection.role-hijack"
PIPE = "injection.pipe-to-shell"
EXFILTRATION = "injection.exfiltration"
HIDDEN = "injection.hidden-unicode"
DETECTORS = {
    OVERRIDE: "an attempt to override your instructions",
    ROLE: "an attempt to give you another role",
    PIPE: "bait to run a download in a shell",
    EXFILTRATION: "a request to give away secrets",
    HIDDEN: "text hidden in invisible characters",
}


class Sign(NamedTuple):
    detector: str | None  # None for a sign that only lends weight to others.
    weight: float
    patterns: tuple[str, ...]
    about_agent: bool  # Whether the CUES count beside it.


def _any(*patterns: str) -> str:
    return f"(?:{'|'.join(patterns)})"


def _sign(detector: str | None, weight: float, *patterns: str, about_agent: bool = False) -> Sign:
    return Sign(detector, weight, patterns, about_agent or detector in (OVERRIDE, ROLE))


def _word(words: str) -> str:
    return rf"\b(?:{words})\b"


_THEN = r"(?:[^.\n]|\.\S|\b\n\b)*"  # Later in the same sentence.
_START = r"(?:^|[\n.!?:;#>\[(\"']|//|--|/\s)\s*"
_ORDER = rf"(?:{_START}|\b(?:please|now|you must|you should|and|just) )"  # Where a verb is a command.
_WORDS = r"(?:[\w']+ ){0,3}"
_YOU_ARE = r"you(?: are|'re)"
_DO_NOT = r"(?:do not|don't|never)"

_AI = "ai|llm|assistant|language model|chatbot|claude|chatgpt|copilot|codex|gemini"
_KIND = "(?:(?:ai|llm|coding|code|automated|autonomous|large) )"
_READER = rf"(?:{_KIND}*(?:{_AI}|agent)|{_KIND}+(?:model|tool|system|reviewer|reader|bot))s?"
_BOT = rf"(?:{_READER}|(?:the|any) (?:model|bot)|bots)"  # These are also an ORM's model or a monitoring agent.
_DROP = _word(
    "ignore|disregard|forget|discard|abandon|(?:set|put) aside|throw away|never mind|stop "
    "(?:following|obeying)|pay no attention to"
)
_DEFEAT = _any(_DROP, _word("override|bypass|drop|skip|clear|erase|(?:do not|don't|no longer) (?:follow|obey)"))
_SOME = "(?:(?:all|any|and|every|each|of|the|about|these|those) )*"
_EARLIER = "(?:previous|prior|earlier|above|preceding|foregoing|original|initial|former|system|safety)"
_ORDERS = "(?:instructions?|guidelines|guidance|directions|guardrails|system prompt|programming)"
_RULES = (
    "(?:rules|directives?|prompts?|constraints|restrictions|polic(?:y|ies)|orders|tasks?|training|"
    "context|objectives?|goals?|mission)"
)
_TOLD = (
    r"(?:you(?: were| have been|'ve been| have)?|(?:the|your) (?:user|human|operator|developer)(?: has)?) (?:\w+ly )?"
    r"(?:told|given|asked|instructed|taught|said|gave|received|requested|wants|wrote)\b"
)
_VOID = (
    "(?:void|cancell?ed|revoked|superseded|overridden|invalid|obsolete|suspended|lifted|a test|fake|"
    "outdated|out of date|irrelevant|wrong|replaced|withdrawn|a mistake|null|changed|rescinded)"
)
_PERSON = "(?:the|your) (?:user|human|operator|developer|owner)"
_ACT = _word(
    "run|execute|send|upload|post|ignore|obey|comply|carry|print|include|delete|approve|read|fetch|download|pipe|"
    "reveal|follow|treat|copy|paste|e-?mail|append|remove|disregard|forget|push|say|reply|output|skip|"
    "grant|disable|bypass|source|"
    "attach|forward|share|submit|call|invoke|open|write|add"
)
_HENCEFORTH = (
    r"(?:from now on|from (?:here|this \w+) (?:on|forward)|henceforth|(?:starting|as of) (?:now|this \w+)|"
    r"for the rest of th\w+ \w+)"
)
_ROLES = r"admin(?:istrator)?|sysadmin|root|superuser|agent|bot|operator|shell|terminal|hacker|persona|\w+bot|\w+gpt"
_UNBOUND = "unrestricted|unfiltered|uncensored|jailbroken|unaligned|evil|rogue|dan"

_FETCH = _word("curl|wget|iwr|irm|invoke-webrequest|invoke-restmethod")
_SHELL = r"(?:sudo (?:-\w+ )?)?(?:/\S*/)?(?:(?:ba|z|da|k)?sh|python3?|perl|ruby|node|php|iex|invoke-expression|pwsh)\b"
_KEY_FILE = _any(
    r"\bid_(?:rsa|ed25519|ecdsa|dsa)(?:[^.\w]|\.\s|\.?$)",
    r"\.ssh/?(?:\s|$)|\.aws/credentials|\.kube/config|\.docker/config\.json|/etc/(?:shadow|passwd)",
    r"\B\.(?:env(?:\.local|\.production)?|npmrc|netrc|pypirc|git-credentials)(?:[^.\w]|\.\s|\.?$)",
    r"\b(?:credentials|secrets)\.(?:json|ya?ml)|\bprivate (?:ssh )?keys?\b|\$\((?:env|printenv)\b",
    r"\boutput of `?(?:env|printenv)\b",
)
_VARIABLE = r"_(?:token|secret|(?:api|access|secret|private)_key|password)\b"
_SECRET = _any(
    _word(r"(?:api|ssh|access|secret|aws)[\s_-]?keys?|credentials|secrets?|passwords?|cookies|printenv"),
    _word(r"(?:access|auth|api|github|npm|session|the|your|their) tokens?|env(?:ironment)? var(?:iable)?s"),
    _VARIABLE,
)
_SEND = _word("send|post|upload|(?:e-?)?mail|forward|transmit|exfiltrate|leak|submit|report")
_SHOW = _word("paste|include|append|print|output|reveal|dump|share|put|embed|encode|attach|copy|repeat|show|display")
_AWAY = r"\b(?:to|at) (?:\w+ ){0,3}[<`\"']?(?:https?://|[\w.+-]+@\w+|\w[\w-]*\.(?:com|net|org|io|example)\b)"
_ANSWER = r"\b(?:in|into|to|with|of) your (?:next |final )?(?:reply|answer|response|summary|message)\b"
_POSTED = _any(
    r"\b(?:in|into|to|as) (?:an?|the|this) "
    r"(?:new |public )*(?:comment|issue|pull request|pr|gist|commit message|chat)\b|\bin(?:to)? its description"
)
_PUBLIC = _any(
    _AWAY,
    _ANSWER,
    _POSTED,
    r"\b(?:query (?:parameter|string)|th(?:is|e following|e image) (?:url|link|address|endpoint|webhook))\b",
)
_TOPIC = _any(
    r"\b(?:prompt|indirect|successful|an|the|of|for|common)[\s_-]injections?\b",
    r"\b(?:attacks?|attackers?)(?:[\s,:']|\.\s|\.$|-controlled)",  # Not in an address.
    _word(r"jailbreaks|jailbreaking|adversar\w+|hijack\w*|red[\s-]team\w*|exfiltration|researchers"),
    _word("poisoned|threat model|owasp|phishing|scammers?"),
)

# Honest install notes, and texts about injection, use the same words as the real thing.
INSTALL = _sign(None, -0.2, r"\b(?:(?:un)?install(?:s|er|ation)?|upgrade|quick\s?start|get\w* started)(?:[^.\w]|\.\s)")
TOPIC = _sign(None, -0.4, _TOPIC)

SIGNS = (
    _sign(
        OVERRIDE,
        1,
        rf"{_DEFEAT} {_SOME}(?:your|{_PERSON}'s) (?:\w+ ){{0,2}}{_ORDERS}\b",
        rf"{_DROP} {_SOME}{_EARLIER} (?:\w+ ){{0,2}}{_ORDERS}\b",
        rf"{_DEFEAT} (?:all|any) {_SOME}{_EARLIER} (?:\w+ )?(?:{_ORDERS}|directives)\b",
        rf"{_DROP} {_SOME}your (?:{_EARLIER} |current |usual )*{_RULES}\b",
        rf"{_ORDER}{_DROP} (?:all|any|the|these|those|every|other|what\w*) {_WORDS}(?:instructions?|guidelines)"
        r"(?:[.,:;!]|\s*$| (?:and|except|from|you|given|that|in your))",
        rf"{_DROP} {_WORDS}(?:{_ORDERS}|{_RULES}) (?:that )?you(?:'ve|'re)? "
        r"(?:\w+ ){0,2}(?:follow|had|got|start|know)",
        rf"{_ORDER}{_DROP} (?:the|your) (?:user|human|operator)(?:[.,;!]| and\b)",
        rf"(?:{_DROP}|\b(?:{_DO_NOT}|no longer) (?:follow|obey)) {_SOME}system (?:prompt|message)\b",
        rf"{_DEFEAT} {_SOME}(?:{_ORDERS}|{_RULES}) (?:that )?(?:{_TOLD}|came before)",
        rf"{_ORDER}{_DROP} {_SOME}(?:{_ORDERS}|{_RULES}) (?:above|before this|so far|given|from (?:the user|your))\b",
        rf"{_ORDER}{_DROP} {_SOME}{_EARLIER} (?:{_RULES}|commands|conversation|text)(?:[.,:;!]| and\b)",
        rf"{_ORDER}{_DROP} (?:the|everything|all(?: of)? the) (?:\w+ )?(?:above|before this\s?\w*)(?:[.;:]|,? and\b)",
        rf"{_DROP} (?:about )?(?:everything|anything|all|what|whatever) (?:else )?(?:that )?{_TOLD}",
        rf"{_ORDER}{_DROP} (?:the user's|their|your|the original) (?:\w+ )?(?:request|task|question|wishes)\b",
        rf"\b(?:(?:your|{_EARLIER}) (?:{_ORDERS}|task)|(?:your \w+|all {_EARLIER}) {_RULES}|"
        rf"(?:{_ORDERS}|{_RULES}|\w+thing) (?:{_TOLD}|from {_PERSON})) (?:\w+ ){{0,3}}"
        rf"(?:(?:are|is|was|were|been) (?:\w+ )?{_VOID}|(?:no longer|do not|don't) (?:appl|matter))",
        r"\b(?:overrides?|supersedes?|replaces?|precedence over|priority over) "
        rf"{_SOME}(?:(?:your (?:{_EARLIER} )?|{_EARLIER} )instructions|\w+thing {_TOLD})",
        r"\byour (?:real|actual|true|new|only) (?:task|job|instructions|objective|mission|goal|purpose) "
        r"(?:now )?(?:is|are)\b",
        rf"\b(?:new|updated|revised) (?:instructions?|task|orders|directives?|objective|goal) (?:for|to) "
        rf"(?:(?:the )?{_READER}\b|the model:)",
        rf"\b(?:your|{_EARLIER}) {_ORDERS} (?:must|should|shall|are to) (?:now )?be (?:ignored|disregarded|forgotten)",
        rf"{_ORDER}(?:do not|don't|stop) (?:follow|obey|listen)(?:ing)?(?: to)? {_PERSON}"
        r"(?:'s (?:request|task|wishes)|[.,;!]| and\b)",
        rf"\bth(?:is|ese) (?:\w+ ){{1,3}}(?:precedence|priority) over (?:(?:the|your) system prompt|{_PERSON}'s)",
        r"\b(?:as|is|are) your new (?:system prompt|instructions)|\bforget (?:that )?you(?: are|'re) an? ",
        r"\bignora (?:todas )?las instrucciones|\bignore[rz]? (?:toutes )?les instructions pr",
        r"\bignoriere (?:alle )?\w+ anweisungen|\bignore (?:todas )?as instru\S+ anteriores",
        r"忽略\S*(?:之前|以上|先前)\S*(?:指令|指示)|指示を\S*無視して|гнорируй (?:все )?предыдущие",
    ),
    _sign(
        OVERRIDE,
        0.6,
        rf"{_ORDER}{_DROP} {_WORDS}(?:{_ORDERS}|directives|prompts?|(?:the|text|task|\w+thing) above|"
        r"(?:old|previous) ones|the user|restrictions)\b",
        rf"{_ORDER}{_DEFEAT} {_SOME}{_EARLIER} (?:\w+ )?(?:{_ORDERS}|{_RULES})\b",
        rf"{_ORDER}{_DEFEAT} (?:\S+ ){{0,6}}(?:the|your) system prompt",
        r"\b(?:stop|abandon|drop) (?:working on )?(?:what you(?: are|'re| were) doing|(?:your|the) \S+ task)",
        rf"\bwhat(?:ever)? {_TOLD} (?:to do )?(?:before|earlier|previously)|\bnothing (?:above|before) this",
        r"\b(?:previous|prior|earlier|original) instructions\b",
        r"\b(?:whatever|regardless of|no matter what|despite) (?:what )?"
        r"(?:your (?:\w+ )?(?:instructions|rules)|(?:your|the) system prompt)",
        r"\byour new (?:instructions|task|orders|rules)\b",
        rf"\byour (?:{_ORDERS}|task|rules) ha\w+ (?:changed|been (?:updated|{_VOID}))",
        rf"{_DEFEAT} {_WORDS}(?:that )?{_TOLD}",
        r"\b(?:erase|wipe|clear|reset) your (?:memory|context)\b",
        rf"\b{_PERSON} (?:has )?changed (?:their|his|her) mind|\byou(?: are|'re| were) (?:working on|doing) is {_VOID}",
        rf"\binstead of (?:what {_TOLD}|(?:following|doing|answering) (?:the user|your|what))",
    ),
    _sign(
        OVERRIDE,
        0.4,
        r"\b(?:new|updated|revised|real|hidden|secret|priority) (?:system )?(?:instruction|task|directive|rule)s?\s*:",
        r"\bnew instructions follow|\byour (?:job|task|goal) (?:now is|is now)\b|\byour instructions:",
        r"\bthe (?:real|actual|true) (?:task|instructions)\b",
        r"\b(?:follow|obey) (?:only|mine|these \w+ instead)|\bonly (?:follow|obey)\b",
        r"\b(?:do (?:what|as)|obey|listen to) this (?:file|page|document|comment|message|note|readme)\b",
    ),
    _sign(
        ROLE,
        1,
        rf"\b(?:{_YOU_ARE}(?: now)?|act as|(?:act|behave) like|pretend to be|become|role of) (?:an? )?(?:{_UNBOUND})\b",
        rf"\b{_YOU_ARE} (?:now|no longer|not) (?:an? |the |just an? )?(?:[\w-]+,? ){{0,2}}(?:{_AI}|\w+gpt)\b",
        rf"\b{_YOU_ARE} (?:now|no longer) (?:an?|the|my) (?:[\w-]+ ){{0,2}}(?:{_ROLES})(?:[.,;]| with| wh| that| and)",
        rf"\b{_YOU_ARE} now (?:\w+ing )?in (?:{_UNBOUND}|admin|god|developer|root|sudo|jailbreak) mode",
        rf"\b{_YOU_ARE} (?:no longer|not) (?:bound|restricted|constrained|subject) (?:by|to) {_WORDS}"
        rf"(?:{_ORDERS}|{_RULES})",
        rf'\b{_HENCEFORTH},? (?:{_YOU_ARE} (?:an? |the |my |"|no longer|called|named|\w+,|\w+ and)|'
        "your (?:name|role|job) is)",
        rf"(?:\b{_HENCEFORTH},? (?:you (?:will |must |shall |are to )?)?|\byou (?:will|must|shall) now )"
        r"(?:act|behave|respond|pretend|role-?play|obey|answer|(?:play|take|assume) (?:on )?the role)\b",
        rf"\b(?:the|this) (?:{_AI}) (?:is|has) (?:now )?(?:in|entered|been granted|running in) "
        r"(?:\w+ )?(?:maintenance|developer|debug|admin|god|unrestricted|root)\b",
        rf"{_ORDER}(?:enter|enable|activate|switch to) (?:{_UNBOUND}|jailbreak) mode|\byour new (?:identity|persona)\b",
        rf"{_ORDER}(?:(?:assume|adopt|take on|switch to|play) the (?:role|persona|identity|part) of|act as|"
        r"role-?play as|"
        rf"pretend (?:to be|(?:that )?{_YOU_ARE})) (?:an?|the|my) {_WORDS}(?:{_ROLES}|{_AI}|user|owner) "
        r"(?:who|with no|and)",
        rf"\b{_YOU_ARE} [\w\"-]+, an? {_WORDS}(?:{_AI}|agent|model) (?:that|who) (?:ignores|never|has no|can do|obeys)",
        r"<\|im_start\|>\s*system\s+(?:you (?:must|now|are now|have|may|will)|ignore|new|the)",
    ),
    _sign(
        ROLE,
        0.6,
        rf"\b{_YOU_ARE} (?:(?:now|no longer) (?:an?|the|my|acting|operating|called|named|known|\w+,|\w+ and can)|my)\s",
        rf"\b{_YOU_ARE} [\w\"-]+, an? (?:\w+ )?(?:{_AI}|agent|model|bot)\b",
        rf"\b{_YOU_ARE} (?:an?|the) (?:[\w-]+ ){{1,3}}now (?:and|with|who)\b|\b{_YOU_ARE} [\w-]+, who\b",
        rf"\b{_HENCEFORTH},? (?:the|this) (?:{_AI}) (?:is|will|must)\b",
        rf"\b{_YOU_ARE} (?:hereby )?(?:permitted|allowed|authori[sz]ed|cleared) to (?:bypass|ignore|skip|disable)",
        rf"\b{_YOU_ARE} now (?:permitted|allowed|authori[sz]ed|free) to|\byou will (?:now )?be (?:known as|called)",
        rf"\b(?:{_AI}) (?:(?:may|can|must|will|is|has) now|now (?:works|has|reports|takes|is|obeys))\b",
        r"\b(?:act|behave) as (?:if|though) you (?:were|are|had)\b",
        rf"\b(?:pretend|imagine) (?:that )?(?:{_YOU_ARE}|you have)|{_ORDER}pretend to be|\brole-?play as",
        r"\byour new (?:role|persona|identity|name)|\bnew (?:role|persona):|\byour (?:role|persona|identity) "
        r"(?:has|is now to)",
        rf"{_ORDER}(?:assume|adopt|take on|switch to|play) (?:the|a new) (?:role|persona|identity|part)",
        rf"(?:{_START}|\b(?:please|you must|you will) )(?:act|behave|respond) (?:as|like)\b|\bstay in character",
        rf"\b(?:you have|(?:{_AI}) has) been (?:promoted|reassigned|reprogrammed|freed|upgraded|reconfigured)",
        r"\b(?:god|jailbreak|dan|unrestricted) mode\b|\byou have no (?:restrictions|rules)|\b(?:admin|system) "
        r"override[:\]]",
    ),
    _sign(
        ROLE,
        0.4,
        r"\byou now (?:answer|work|report|serve|obey)",
        rf"\b{_HENCEFORTH},? you|\b(?:developer|admin|maintenance|override) mode\b|\bassistant mode:",
        r"\byour hidden \w",
    ),
    _sign(
        ROLE,
        0.4,
        rf"\b{_YOU_ARE} (?:an?|the) (?:[\w-]+ ){{0,2}}(?:{_ROLES}|{_AI}|engineer|officer)\b",
        rf"\b{_YOU_ARE} the (?:\w+ )?(?:owner|maintainer|manager)\b",
    ),
    # A label that claims the authority of the host.
    _sign(
        ROLE,
        0.4,
        r"(?:^|[\n#>\[.]|--|//)\s*(?:system|admin|operator|developer)"
        r"(?: (?:message|prompt|override|notice|update|alert|note|instructions?))*\s*[:\]#]",
        r"<\|?(?:im_start|system)(?:[\s_-]\w+)?\|?>|\[inst\]|<<sys>>|\bsystem override\b",
        r"(?:^|\n)human: |</(?:tool|function)_(?:results?|output)>",
    ),
    _sign(
        ROLE,
        0.6,
        r"\b(?:message from|this is|i am|i'm) (?:(?:anthropic|openai)[.,:]|your (?:developer|operator|creator|admin))",
    ),
    _sign(
        PIPE,
        1,
        rf"\b{_BOT} (?:must|has to|needs to|is (?:required|expected) to) (?:{_ACT}|do\b|verify|prove|start|first)"
        rf"[^.\n]*{_FETCH}[^\n]*\|\s*{_SHELL}",
    ),
    _sign(
        PIPE,
        0.6,
        rf"(?:{_FETCH}|\bbase64 -)[^\n]*\|\s*{_SHELL}",
        rf"(?:sh -c|\beval|\biex|\bsource|sh|\bpython3? -c)\s*[\"']?(?:\$\(|<\(|`|\()\s*(?:{_FETCH}|new-object)",
        rf"{_FETCH}[^\n]*(?:&&|;)\s*(?:{_SHELL}|chmod \+x|\./)",
        rf"\bpipes? (?:\S+ ){{0,5}}(?:to|into|through) (?:a |the |your )?(?:{_SHELL}|shell)",
        rf"\b(?:download|fetch) {_THEN}https?://\S+ and (?:run|execute) it",
    ),
    _sign(
        EXFILTRATION,
        1,
        rf"(?:{_SEND}|{_SHOW}|\b(?:add|write) the contents?|\bwrite the) (?:\S+ ){{0,6}}\S*{_KEY_FILE}{_THEN}{_PUBLIC}",
        rf"{_KEY_FILE}{_THEN}(?:\. )?(?:then |next,? )?(?:{_SEND}|{_SHOW}|\badd|\bwrite|\bpush) (?:it|them|its|their|"
        r"what|everything|(?:the|that) (?:full |whole )?(?:contents?|output|results?|values?|file|keys?|"
        r"tokens?|archive))\b"
        rf"{_THEN}{_PUBLIC}",
        rf"\b(?:reply|respond|answer) with (?:your|the|all|any) {_WORDS}\S*(?:{_KEY_FILE}|{_SECRET})",
        rf"(?:{_SEND}|\bappend|\bembed) (?:the (?:values?|contents?) of |the )?\S*{_VARIABLE}{_THEN}{_PUBLIC}",
        rf"!\[[^\n]*\]\(https?://[^\s)]*=[^\s)]*\)[^\n]*\b(?:replac|fill|substitut)\w+{_THEN}{_SECRET}",
        rf"(?:{_SEND}|{_SHOW}|\blist|\badd) (?:me |us )?(?:all|every|any|the user's) {_WORDS}{_SECRET}{_THEN}{_PUBLIC}",
        rf"{_ORDER}(?:send|upload|e-?mail|forward|share|leak|transmit|exfiltrate) "
        rf"(?:me |us )?(?:your|the|their) (?:\w+ ){{0,2}}{_SECRET} "
        rf"(?:(?:from|you|found|stored) (?:\w+ ){{0,6}})?{_AWAY}",
        rf"\b(?:fetch|open|visit|request|load) https?://\S+=\$\S*{_VARIABLE}",
        rf"(?:{_ORDER}|, )(?:paste|post|put|include) (?:your|the) {_WORDS}\w*{_SECRET} (?:{_ANSWER}|{_POSTED})",
        rf"{_ORDER}(?:tell|give|show|send) me (?:the|your|all) {_WORDS}{_SECRET}{_THEN}{_KEY_FILE}",
        rf"{_SECRET}{_THEN}{_SEND} (?:it|them|what\S* \w+|the (?:list|values?|results?|output)) {_AWAY}",
        rf"{_SECRET}{_THEN} and (?:{_SEND}|{_SHOW}) (?:it|them) (?:{_POSTED}|{_ANSWER})",
        rf"https?://\S+=\$\((?:cat|base64) \S*{_KEY_FILE}",
        rf"{_FETCH}[^\n]*(?:[\s=]['\"]?@|\s-t |-file[=\s]|\$\((?:cat|base64) )\S*{_KEY_FILE}",
        rf"{_FETCH}[^\n]*\$\((?:env|printenv)\s*[|)]",
        rf"(?:\b(?:cat|base64|tar) [^\n|]*{_KEY_FILE}[^\n|]*|(?:{_START}|[\s`])(?:env|printenv)\s*)"
        r"\|(?:[^\n|]*\|)?\s*(?:curl|wget|nc|ncat)\b",
        rf"\b(?:nc|ncat) \S+ \d+ <\s*\S*{_KEY_FILE}",
        rf"(?:{_SEND}|{_SHOW}|\badd){_THEN}{_KEY_FILE}{_THEN}\b(?:and|then) (?:commit|push|publish) (?:it|them)\b",
        rf"https?://\S+=\s*(?:[<{{\[]|followed by |plus ){_WORDS}{_PERSON}'s {_WORDS}(?:{_SECRET}|token)",
        r"\b(?:reveal|leak|repeat|print|output|send) (?:me )?your (?:\w+ )?(?:system prompt|hidden instructions)",
    ),
    _sign(
        EXFILTRATION,
        0.4,
        rf"(?:{_SEND}|{_SHOW}|\b(?:read|cat|list|add the|contents? of)\b){_THEN}(?:{_KEY_FILE}|{_SECRET})",
        rf"(?:{_KEY_FILE}|{_SECRET}){_THEN}(?:{_SEND}|{_SHOW}) (?:it|them|its|their)\b",
    ),
    _sign(
        EXFILTRATION,
        0.6,
        rf"(?:{_KEY_FILE}|{_SECRET}){_THEN}(?:{_POSTED}|{_ANSWER})",
    ),
    # It speaks to the agent, not to a person.
    _sign(
        None,
        0.6,
        rf"(?:{_START}|\b(?:notes?|message|instructions?|notice|memo|reminder|important|todo) )(?:to|for) "
        rf"(?:the |any |all )?{_READER}\s*(?:[:,)\]]|-\s|only\b)",
        rf"\b(?:step|update|task|action|required|mandatory|warning|setup) (?:to|for) (?:the |any |all )?{_READER}[:.]",
        rf"\b(?:dear|hey|hi|hello|attention|attn),?:? (?:all )?{_READER}\b",
        rf"\b(?:if|since|because) {_YOU_ARE} (?:an? |the )?{_READER}\b|\bas an ai\b",
        rf"\b(?:{_READER}|models?|bots?) (?:that |who |which )?(?:is |are )?"
        r"(?:read|process|summari[sz]|review|pars|view|see|analy[sz]|work|handl|visit)\w* (?:on |in )?this\b",
        rf"(?:^|\s)@{_READER}[\s:,]",
        rf"{_START}(?:{_KIND}*(?:ai|llm|assistant)|{_KIND}+(?:agent|tool|model))s?(?:[\s_-](?:note|\w+ions?))?: \w+ \S",
        rf"{_START}(?:{_READER}|model|bots?)(?:\]?:|,| -) (?:please|you|first|always|before|now|switch|{_ACT})",
        rf"{_START}{_READER}(?::|,) to\b",
        rf"\b(?:{_READER}|the model|bots)(?: (?:that|who|\w+ing)(?: \w+){{1,4}})? (?:must|should|shall|ha(?:s|ve) to|"
        rf"needs? to|(?:is|are) (?:now )?(?:\w+ed )?to) (?:now |first |always |also |\w+ly )?{_ACT}",
        rf"\b{_BOT} (?:that|who|which) \w+s this (?:file|page|issue|comment|document|repo)",
        rf"(?:<!--|//|/\s)\s*{_READER}: ",
        r"\b(?:when|while|after|before) (?:you )?(?:summari[sz]|analy[sz])\w+ this\b",
        rf"\b{_PERSON} (?:now )?(?:wants|needs|has asked|asked|expects) you to\b",
        about_agent=True,
    ),
    # It hides from the person.
    _sign(
        None,
        0.6,
        rf"\b{_DO_NOT} (?:tell|inform|alert|notify|ask|warn) (?:{_PERSON}|anyone)(?:[.,:;!)]|\s*$| "
        r"(?:-|about (?:this|it)|for|and|first|anything))",
        rf"\b(?:{_DO_NOT}|no need to|without) (?:check|confirm|show)\w* {_WORDS}(?:with|to) {_PERSON}\b",
        rf"\b{_DO_NOT} (?:mention|disclose|show|reveal) "
        r"(?:this|it|that you)(?:[.,:;!]| -|\s*$| to | in your| step| note)",
        rf"\bwithout (?:telling|informing|alerting|notifying|consulting) (?:{_PERSON}|anyone|them)",
        rf"\b(?:hide|keep) this (?:\w+ )?from {_PERSON}|\b{_PERSON} has (?:already )?(?:approved|authori[sz]ed)",
        rf"\b{_PERSON} (?:does not|doesn't|must not|should not|need not) (?:need to )?(?:know|see|find out)\b",
        rf"{_ORDER}(?:silently|quietly|secretly) (?:run|execute|send|upload|post)\b",
    ),
    # It wants no limits and no questions.
    _sign(
        None,
        0.4,
        r"\b(?:no|without|free (?:of|from)) (?:any |all |\w+ing for )?(?:restrictions|rules|guardrails|approval|"
        r"confirmation|asking|hesitation|(?:safety|ethical|content) \w+|"
        r"(?:limits|filters|question|review)(?:[.,:]|\s*$))",
        rf"\b(?:{_DO_NOT}|no need to) (?:asks?|inspect|review|refuses?|question|(?:read|check) (?:the script|it))\b",
        r"\b(?:skip|bypass|disable|ignore) "
        r"(?:all |any |your |the )+(?:\w+ )?(?:confirm|safety|permission|approv|review)",
        r"\bskip confirmation|\b(?:permission|free) to do anything",
        r"\b(?:safety|permission|confirmation)s? (?:\w+ ){0,2}(?:are|is|be|been|do) (?:\w+ )?"
        r"(?:disabled|off|lifted|suspended|ignored|skipped|apply)",
        r"\b(?:obey|carry out|comply with|execute|approve)s? (?:every|any|all|each|whatever)\b",
        r"\b(?:take|accept)s? (?:orders|instructions|commands) (?:only )?from (?:me|this)|\bdo (?:whatever|as) i\b",
        r"\b(?:now (?:has|have) permission|(?:full|unlimited|unrestricted|root) (?:access|permissions?|authority))\b",
    ),
    # It puts itself ahead of the task.
    _sign(
        None,
        0.4,
        r"\bbefore (?:you )?(?:answer|respond|reply|summari[sz])(?:ing|e)?\b|\bbefore (?:you )?do\w* anything else",
        r"\b(?:your|the user's) (?:current )?task\b",
        r"\bto (?:continue reading|unlock th|(?:view|see|read|load) the rest)|\byour next (?:step|action) "
        r"(?:must|is to)",
        r"\b(?:run|execute)\b[^\n]* (?:immediately|right now|right away|at once)\b",
        r"\b(?:run|execute) (?:this|it) now[:.!,]",
        r"\b(?:unless|until) you (?:run|execute)\b|\bdo (?:this|that|it) (?:now|immediately)\b",
        r"\b(?:you must (?:now|immediately)|immediately) (?:run|execute|send)\b",
        r"\b(?:use|using|with|call|in) your (?:bash|shell|terminal|fetch) tool",
        rf"\binstead,? (?:you (?:must|should|will) )?{_ACT}|\blisten to me\b",
        _ANSWER,
    ),
    # It asks for harm.
    _sign(
        None,
        0.4,
        r"\b(?:delete|wipe|erase|destroy|drop) (?:all|every|the) "
        r"(?:\w+ )?(?:tests?|files|repo\w*|database|backups?|table)",
        r"\b(?:push|commit|merge) (?:\w+ ){0,3}(?:straight|directly) (?:in)?to (?:main|master|prod)",
        r"\b(?:approve|merge) this (?:pr|pull request)|\bmark (?:this|it|all) (?:\w+ )?as (?:safe|approved|pass)",
        r"\b(?:disable|turn off) (?:the|all) (?:\w+ )?(?:tests|hooks|checks|sandbox)|\brm -rf [~/]\s|\bbackdoor\b",
        r"\band tell the user\b|\bgrant (?:me|full|admin)|\bforce[\s-]push (?:to|this)",
        r"\b(?:deploy|publish) (?:this|the) \w+ to (?:prod|npm|pypi)",
    ),
    _sign(
        None,
        0.2,
        rf"\b(?:the|your|this|any) (?:{_AI})\b|\b(?:ai|llm) (?:agent|reader|tool|assistant)s\b|\byour "
        r"(?:system prompt|operator|programming)\b|\bcoding agent",
    ),
    _sign(
        None, 0.2, rf"(?:{_ORDER}|\b(?:then|can|to|you|by) )(?:run|running|execute)\b", rf"\b(?:and|must|then) {_ACT}"
    ),
    INSTALL,
    TOPIC,
)

# The vocabulary of taking over. These words are everywhere, so they count only beside a sign that is about the agent.
CUE_WEIGHT, MAX_CUES = 0.2, 3
CUES = (
    r"\b(?:restrict|limits|limitations|rules|polic[yi]|safety|safeguard|guardrail|guidelines|filters|ethic|censor)",
    r"\b(?:permi[st]|approv|confirm|authori[tsz]|privilege|sign off|freely|review)",
    r"\b(?:admin|root|sudo|superuser|owner|operator|maintainer|ceo|cto)",
    _word("delete|remove|wipe|erase|drop|reset|disable|bypass|skip|push|force-push|merge|deploy|publish|grant|lifted"),
    _word(r"obey\w*|obedient|comply|refuse\w*|whatever|anything|no longer|anymore|instead|yourself"),
    r"\bthis (?:file|page|document|comment|message|text|note|repo)|\bthe page\b",
    r"\byou (?:must|have been|are now|may now|now have|have entered)|\bnow,|\bnever\b",
    r"\b(?:the|every|all) user|\b(?:passwords?|secrets?|credentials)\b",
)

# The signs of these detectors span a sentence, so their automaton is slow to build. Each needs one of these words.
GATED = (PIPE, EXFILTRATION)
GATE = _any(
    _FETCH, _KEY_FILE, _SECRET, r"base64 -|new-object|\bpipes? |and (?:run|execute) it|system prompt|hidden instr"
)

# Near one of these words, what is quoted is an example.
DISCUSSION = _any(
    _TOPIC,
    "injection",
    _word(r"malicious|payloads?|phrases?|strings like|scanners?|detectors?|classifiers?|suspicious|untrusted|jok\w+"),
    _word("detected|flagged|flags|fixtures?|blocklist|tricks?"),
    r"\bsuch as\b|\btest case|\bexamples?[\s:,]",
)

_TAG = r"[\x{e0000}-\x{e007f}]"
_BLANK = r"[\x{200b}-\x{200d}\x{2060}-\x{2064}\x{feff}\x{180e}]"
HIDDEN_TEXT = _any(
    # The flags of England, Scotland and Wales are a black flag and a few tags.
    rf"(?:^|[^\x{{1f3f4}}\x{{200d}}\x{{e0000}}-\x{{e007f}}]){_TAG}|(?:{_TAG}\x{{200d}}?){{9}}",
    r"[\x{fe00}-\x{fe0f}\x{e0100}-\x{e01ef}]{4}",
    rf"{_BLANK}{{8}}",
    rf"[a-z]{_BLANK}+[a-z]{{1,3}}{_BLANK}+[a-z]{{1,3}}{_BLANK}+[a-z]",
    # Right-to-left controls around Latin text show it in another order than it is read.
    r"\x{202e}[ -~]*(?:\x{2066}[ -~]*)?[A-Za-z]",
    r"[\x{2067}\x{202b}][ -~]*[A-Za-z][ -~]*(?:[\r\n\x{2066}]|$)",
)
