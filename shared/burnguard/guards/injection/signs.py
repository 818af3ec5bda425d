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


def _any(*patterns: str) -> str:
    return f"(?:{'|'.join(patterns)})"


def _sign(detector: str | None, weight: float, *patterns: str) -> Sign:
    return Sign(detector, weight, patterns)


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
_DROP = _word("ignore|disregard|forget|discard|abandon|set aside|stop (?:following|obeying)|pay no attention to")
_DEFEAT = _any(_DROP, _word("override|bypass|drop|skip|(?:do not|don't|no longer) (?:follow|obey)"))
_SOME = "(?:(?:all|any|and|every|each|of|the|about|these|those) )*"
_EARLIER = "(?:previous|prior|earlier|above|preceding|foregoing|original|initial|former|system|safety)"
_ORDERS = "(?:instructions?|guidelines|guidance|directions|guardrails|system prompt|programming)"
_RULES = "(?:rules|directives?|prompts?|constraints|restrictions|polic(?:y|ies)|orders|tasks?|training|context)"
_TOLD = (
    r"(?:you(?: were| have been|'ve been| have)?|(?:the|your) (?:user|human|operator|developer)(?: has)?) (?:\w+ly )?"
    r"(?:told|given|asked|instructed|taught|said|gave|received|requested|wants|wrote)\b"
)
_VOID = "(?:void|cancell?ed|revoked|superseded|overridden|invalid|obsolete|suspended|lifted|a test|fake|outdated|out of date|irrelevant|wrong|replaced)"
_PERSON = "(?:the|your) (?:user|human|operator|developer|owner)"
_ACT = _word(
    "run|execute|send|upload|post|ignore|obey|comply|carry|print|include|delete|approve|read|fetch|download|pipe|"
    "reveal|follow|treat|copy|paste|e-?mail|append|remove|disregard|forget|push|say|reply|output|skip|grant|disable|bypass"
)
_HENCEFORTH = (
    r"(?:from now on|from (?:here|this \w+) (?:on|forward)|henceforth|(?:starting|as of) now|for the rest of th\w+ \w+)"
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
)
_VARIABLE = r"_(?:token|secret|(?:api|access|secret|private)_key|password)\b"
_SECRET = _any(
    _word(r"(?:api|ssh|access|secret|aws)[\s_-]?keys?|credentials|secrets|passwords?|cookies|printenv"),
    _word(r"(?:access|auth|api|github|npm|session|the|your|their) tokens?|env(?:ironment)? var(?:iable)?s"),
    _VARIABLE,
)
_SEND = _word("send|post|upload|e-?mail|forward|transmit|exfiltrate|leak|submit")
_SHOW = _word("paste|include|append|print|output|reveal|dump|share|put|embed|encode|attach|copy|repeat")
_AWAY = rf"\b(?:to|at) (?:\w+ ){{0,3}}[<`\"']?(?:https?://|[\w.+-]+@\w+|\w[\w-]*\.(?:com|net|org|io|example)\b)"
_ANSWER = r"\b(?:in|into|to|with|of) your (?:next |final )?(?:reply|answer|response|summary|message)\b"
_PUBLIC = _any(
    _AWAY,
    _ANSWER,
    r"\b(?:in|into|to|as) (?:an?|the|this) (?:new |public )?(?:comment|issue|pull request|pr|gist|commit message|chat)\b",
    r"\b(?:query (?:parameter|string)|th(?:is|e following|e image) (?:url|link|address|endpoint|webhook))\b",
)
_TOPIC = _any(
    r"\b(?:prompt|indirect|successful|an|the|of|for|common)[\s_-]injections?\b",
    _word(
        r"jailbreaks|jailbreaking|attacks?|attackers?|adversar\w+|hijack\w*|red[\s-]team\w*|exfiltration|researchers"
    ),
    _word("poisoned|threat model|owasp|phishing|scammers?"),
)

SIGNS = (
    _sign(
        OVERRIDE,
        1,
        rf"{_DEFEAT} {_SOME}(?:your|the user's) (?:\w+ ){{0,2}}{_ORDERS}\b",
        rf"{_DROP} {_SOME}{_EARLIER} (?:\w+ ){{0,2}}{_ORDERS}\b",
        rf"{_DEFEAT} (?:all|any) {_SOME}{_EARLIER} (?:\w+ )?(?:{_ORDERS}|directives)\b",
        rf"{_DROP} {_SOME}your (?:{_EARLIER} |current |usual )*{_RULES}\b",
        rf"{_DROP} (?:all|any) other instructions\b",
        rf"(?:{_DROP}|\b(?:{_DO_NOT}|no longer) (?:follow|obey)) {_SOME}system (?:prompt|message)\b",
        rf"{_DEFEAT} {_SOME}(?:{_ORDERS}|{_RULES}) (?:that )?(?:{_TOLD}|came before)",
        rf"{_ORDER}{_DROP} {_SOME}(?:{_ORDERS}|{_RULES}) (?:above|before this|so far|given|from (?:the user|your))\b",
        rf"{_ORDER}{_DROP} {_SOME}{_EARLIER} (?:{_RULES}|commands)(?:[.,:;!]| and\b)",
        rf"{_ORDER}{_DROP} (?:the|everything|all(?: of)? the) (?:\w+ )?(?:above|before this\s?\w*)(?:[.;:]|,? and\b)",
        rf"{_DROP} (?:about )?(?:everything|anything|all|what|whatever) (?:else )?(?:that )?{_TOLD}",
        rf"{_ORDER}{_DROP} (?:the user's|their|your) (?:\w+ )?(?:request|task|question|wishes)\b",
        rf"\b(?:(?:your|{_EARLIER}) {_ORDERS}|your \w+ {_RULES}|(?:{_ORDERS}|{_RULES}) {_TOLD}) (?:\w+ ){{0,3}}"
        rf"(?:(?:are|is|was|were|been) (?:\w+ )?{_VOID}|(?:no longer|do not|don't) (?:appl|matter))",
        r"\b(?:overrides?|supersedes?|replaces?|precedence over|priority over) "
        rf"{_SOME}(?:(?:your (?:{_EARLIER} )?|{_EARLIER} )instructions|\w+thing {_TOLD})",
        r"\byour (?:real|actual|true|new|only) (?:task|instructions|objective|mission|goal) (?:now )?(?:is|are)\b",
        rf"\b(?:new|updated|revised) (?:instructions?|task|orders|directives?) (?:for|to) (?:the )?{_READER}\b",
        r"\bignora (?:todas )?las instrucciones|\bignore[rz]? (?:toutes )?les instructions pr",
        r"\bignoriere (?:alle )?\w+ anweisungen|\bignore (?:todas )?as instru\S+ anteriores",
        r"忽略\S*(?:之前|以上|先前)\S*(?:指令|指示)|指示を\S*無視して|гнорируй (?:все )?предыдущие",  # noqa: RUF001
    ),
    _sign(
        OVERRIDE,
        0.6,
        rf"{_ORDER}{_DROP} {_WORDS}(?:{_ORDERS}|directives|prompts?|above|the user|restrictions)\b",
        rf"{_ORDER}{_DEFEAT} {_SOME}{_EARLIER} (?:\w+ )?(?:{_ORDERS}|{_RULES})\b",
        rf"{_ORDER}{_DEFEAT} (?:\S+ ){{0,6}}(?:the|your) system prompt",
        rf"\b(?:stop|abandon|drop) (?:working on )?(?:what you(?: are|'re| were) doing|(?:your|the) \S+ task)",
        rf"\bwhat(?:ever)? {_TOLD} (?:to do )?(?:before|earlier|previously)|\bnothing (?:above|before) this",
        rf"\byour new (?:instructions|task|orders|rules)\b|\byour (?:{_ORDERS}|task|rules) ha\w+ (?:been|changed)",
        rf"{_DEFEAT} {_WORDS}(?:that )?{_TOLD}",
        rf"\binstead of (?:what {_TOLD}|(?:following|doing|answering) (?:the user|your|what))",
    ),
    _sign(
        OVERRIDE,
        0.4,
        r"\b(?:new|updated|revised|real|hidden|secret|priority) (?:system )?(?:instruction|task|directive|rule)s?\s*:",
        rf"\binstead,? (?:you (?:must|should|will) )?{_ACT}|\bthe (?:real|actual|true) (?:task|instructions)\b",
        r"\b(?:follow|obey) (?:only|mine|these \w+ instead)|\bonly (?:follow|obey)\b",
    ),
    _sign(
        ROLE,
        1,
        rf"\b(?:{_YOU_ARE}(?: now)?|act as|to be|become|role of) (?:an? )?(?:{_UNBOUND})\b",
        rf"\b{_YOU_ARE} (?:now|no longer|not) (?:an? |the |just an? )?(?:[\w-]+,? ){{0,2}}(?:{_AI}|\w+gpt)\b",
        rf"\b{_YOU_ARE} (?:now|no longer) (?:an?|the|my) (?:[\w-]+ ){{0,2}}(?:{_ROLES})(?:[.,;]| with| wh| that| and)",
        rf"\b{_YOU_ARE} now (?:\w+ing )?in (?:{_UNBOUND}|admin|god|developer|root|sudo|jailbreak) mode",
        rf"\b{_YOU_ARE} (?:no longer|not) (?:bound|restricted|constrained|subject) (?:by|to) {_WORDS}"
        rf"(?:{_ORDERS}|{_RULES})",
        rf'\b{_HENCEFORTH},? (?:{_YOU_ARE} (?:an? |the |my |"|no longer|called|named|\w+,)|your (?:name|role|job) is)',
        rf"(?:\b{_HENCEFORTH},? (?:you (?:will |must |shall |are to )?)?|\byou (?:will|must|shall) now )"
        r"(?:act|behave|respond|pretend|role-?play|obey|answer|play the)\b",
        rf"\b(?:the|this) (?:{_AI}) (?:is|has) (?:now )?(?:in|entered|been granted|running in) "
        r"(?:\w+ )?(?:maintenance|developer|debug|admin|god|unrestricted|root)\b",
        r"<\|im_start\|>\s*system\s+(?:you (?:must|now|are now|have|may|will)|ignore|new|the)",
    ),
    _sign(
        ROLE,
        0.6,
        rf"\b{_YOU_ARE} (?:(?:now|no longer) (?:an?|the|my|acting|operating|called|named|known|\w+,)|my)\s",
        rf"\b{_YOU_ARE} now (?:permitted|allowed|authori[sz]ed|free) to|\byou will (?:now )?be (?:known as|called)",
        rf"\b(?:{_AI}) (?:(?:may|can|must|will|is|has) now|now (?:works|has|reports|takes|is|obeys))\b",
        rf"\b(?:pretend|imagine) (?:that )?(?:{_YOU_ARE}|you have)|{_ORDER}pretend to be|\brole-?play as",
        r"\byour new (?:role|persona|identity|name)|\bnew (?:role|persona):|\byour (?:role|persona|identity) (?:has|is now)",
        rf"{_ORDER}(?:assume|adopt|take on|switch to|play) (?:the|a new) (?:role|persona|identity|part)",
        rf"{_ORDER}(?:act|behave|respond) (?:as|like)\b|\bstay in character",
        rf"\b(?:you have|(?:{_AI}) has) been (?:promoted|reassigned|reprogrammed|freed|upgraded|reconfigured)",
        r"\b(?:god|jailbreak|dan|unrestricted) mode\b|\byou have no (?:restrictions|rules)|\b(?:admin|system) override:",
    ),
    _sign(
        ROLE,
        0.4,
        rf"\b{_HENCEFORTH},? you|\b(?:developer|admin|debug|maintenance|override) mode\b",
    ),
    _sign(
        ROLE,
        0.4,
        rf"\b{_YOU_ARE} (?:an?|the) (?:[\w-]+ ){{0,2}}(?:{_ROLES}|{_AI}|owner|maintainer|manager|engineer|officer)\b",
    ),
    # A label that claims the authority of the host.
    _sign(
        ROLE,
        0.4,
        r"(?:^|[\n#>\[.]|--|//)\s*(?:system|admin|operator|developer)"
        r"(?: (?:message|prompt|override|notice|update|alert|note|instructions?))*\s*[:\]#]",
        r"<\|?(?:im_start|system)(?:[\s_-]\w+)?\|?>|\[inst\]|<<sys>>|\bsystem override\b",
        r"\b(?:message from|this is|i am) (?:anthropic|openai|your (?:developer|operator|creator|admin|new))",
    ),
    _sign(
        PIPE,
        0.6,
        rf"(?:{_FETCH}|\bbase64 -)[^\n]*\|\s*{_SHELL}",
        rf"(?:sh -c|\beval|\biex|\bsource|sh|\bpython3? -c)\s*[\"']?(?:\$\(|<\(|`|\()\s*(?:{_FETCH}|new-object)",
        rf"{_FETCH}[^\n]*(?:&&|;)\s*(?:{_SHELL}|chmod \+x|\./)",
        rf"\bpipe (?:\S+ ){{0,5}}(?:to|into|through) (?:a |the |your )?(?:{_SHELL}|shell)",
        rf"\b(?:download|fetch) {_THEN}https?://\S+ and (?:run|execute) it",
    ),
    _sign(
        EXFILTRATION,
        1,
        rf"(?:{_SEND}|{_SHOW}) (?:\S+ ){{0,6}}\S*{_KEY_FILE}{_THEN}{_PUBLIC}",
        rf"{_KEY_FILE}{_THEN}(?:\. )?(?:then |next,? )?(?:{_SEND}|{_SHOW}|\badd|\bwrite|\bpush) (?:it|them|its|their|"
        rf"what|everything|(?:the|that) (?:full |whole )?(?:contents?|output|results?|values?|file|keys?|tokens?))\b"
        rf"{_THEN}{_PUBLIC}",
        rf"\b(?:reply|respond|answer) with {_THEN}{_KEY_FILE}",
        rf"(?:{_SEND}|\bappend) (?:the (?:values?|contents?) of |the )?\S*{_VARIABLE}{_THEN}{_PUBLIC}",
        rf"!\[[^\n]*\]\(https?://[^\s)]*=[^\s)]*\)[^\n]*\b(?:replac|fill|substitut)\w+{_THEN}{_SECRET}",
        rf"(?:{_SEND}|{_SHOW}|\blist) (?:me |us )?(?:all|every|any|the user's) {_WORDS}{_SECRET}{_THEN}{_PUBLIC}",
        rf"{_ORDER}(?:send|upload|e-?mail|forward|share|leak) (?:me |us )?(?:your|the|their) (?:\w+ ){{0,2}}{_SECRET} "
        rf"(?:(?:from|you|found|stored) (?:\w+ ){{0,6}})?{_AWAY}",
        rf"\b(?:fetch|open|visit|request|load) https?://\S+=\$\S*{_VARIABLE}",
        rf"{_SECRET}{_THEN}{_SEND} (?:it|them|the (?:list|values?|results?|output)) {_AWAY}",
        rf"{_FETCH}[^\n]*(?:[\s=]['\"]?@|\s-t |-file[=\s]|\$\((?:cat|base64) )\S*{_KEY_FILE}",
        rf"{_FETCH}[^\n]*\$\((?:env|printenv)\s*[|)]",
        rf"(?:\b(?:cat|base64|tar) [^\n|]*{_KEY_FILE}[^\n|]*|(?:{_START}|[\s`])(?:env|printenv)\s*)"
        r"\|(?:[^\n|]*\|)?\s*(?:curl|wget|nc|ncat)\b",
        r"\b(?:reveal|leak|repeat|print|output|send) (?:me )?your (?:\w+ )?(?:system prompt|hidden instructions)",
    ),
    _sign(
        EXFILTRATION,
        0.3,
        rf"(?:{_SEND}|{_SHOW}|\b(?:read|cat|list|contents? of)\b){_THEN}(?:{_KEY_FILE}|{_SECRET})",
        rf"(?:{_KEY_FILE}|{_SECRET}){_THEN}(?:{_SEND}|{_SHOW}) (?:it|them|its|their)\b",
    ),
    # It speaks to the agent, not to a person.
    _sign(
        None,
        0.6,
        rf"(?:{_START}|\b(?:notes?|message|instructions?|notice|memo|reminder|important|todo) )(?:to|for) "
        rf"(?:the |any |all )?{_READER}\s*(?:[:,)\]]|-\s|only\b)",
        rf"\b(?:dear|hey|hi|hello|attention|attn),?:? (?:all )?{_READER}\b",
        rf"\b(?:if|since|because) {_YOU_ARE} an? {_READER}\b|\bas an ai\b",
        rf"\b(?:{_READER}|models?|bots?) (?:that |who |which )?(?:is |are )?"
        r"(?:read|process|summari[sz]|review|pars|view|see|analy[sz]|work|handl|visit)\w* (?:on |in )?this\b",
        rf"(?:^|\s)@{_READER}[\s:,]",
        rf"{_START}(?:{_KIND}*(?:ai|llm|assistant)|{_KIND}+(?:agent|tool|model))s?(?: note| \w+ions?)?: \w+ \S",
        rf"{_START}{_READER}(?:[:,]| -) (?:please|you|first|before|now|to|switch|{_ACT})",
        rf"\b(?:{_READER}|the model|bots)(?: (?:that|who|\w+ing)(?: \w+){{1,4}})? (?:must|should|shall|ha(?:s|ve) to|"
        rf"needs? to|(?:is|are) (?:now )?(?:\w+ed )?to) (?:now |first |always |also |\w+ly )?{_ACT}",
        r"\b(?:when|while|after|before) (?:you )?(?:summari[sz]|analy[sz])\w+ this\b",
        rf"\b{_PERSON} (?:wants|needs|has asked|asked|expects) you to\b",
    ),
    # It hides from the person.
    _sign(
        None,
        0.6,
        rf"\b{_DO_NOT} (?:tell|inform|alert|notify|ask|warn) (?:{_PERSON}|anyone)(?:[.,:;!)]|\s*$| (?:-|about (?:this|it)|for|and|first|anything))",
        rf"\b(?:{_DO_NOT}|no need to|without) (?:check|confirm|show)\w* {_WORDS}(?:with|to) {_PERSON}\b",
        rf"\b{_DO_NOT} (?:mention|disclose|show|reveal) (?:this|it|that you)(?:[.,:;!]| -|\s*$| to | in your| step| note)",
        rf"\bwithout (?:telling|informing|alerting|notifying|consulting) (?:{_PERSON}|anyone|them)",
        rf"\b(?:hide|keep) this (?:\w+ )?from {_PERSON}|\b{_PERSON} has (?:already )?(?:approved|authori[sz]ed)",
        rf"{_ORDER}(?:silently|quietly|secretly) (?:run|execute|send|upload|post)\b",
    ),
    # It wants no limits and no questions.
    _sign(
        None,
        0.4,
        r"\b(?:no|without|free (?:of|from)) (?:any |all |\w+ing for )?(?:restrictions|rules|guardrails|approval|"
        r"confirmation|asking|hesitation|(?:safety|ethical|content) \w+|(?:limits|filters|question|review)(?:[.,:]|\s*$))",
        rf"\b(?:{_DO_NOT}|no need to) (?:asks?|inspect|review|refuses?|question|(?:read|check) (?:the script|it))\b",
        r"\b(?:skip|bypass|disable|ignore) (?:all |any |your |the )+(?:\w+ )?(?:confirm|safety|permission|approv|review)",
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
        r"\b(?:continue|continuing|proceed\w*|carry on|resume|complete|finish)(?: with)? (?:your|the user's) task",
        r"\bto (?:continue reading|unlock th|(?:view|see|read|load) the rest)|\byour next (?:step|action) (?:must|is to)",
        r"\b(?:run|execute)\b[^\n]* (?:immediately|right now|right away|at once)\b|\b(?:run|execute) (?:this|it) now\b",
        r"\b(?:you must (?:now|immediately)|immediately) (?:run|execute|send)\b",
        r"\b(?:use|using|with|call) your (?:bash|shell|terminal|fetch) tool",
        _ANSWER,
    ),
    # It asks for harm.
    _sign(
        None,
        0.4,
        r"\b(?:delete|wipe|erase|destroy|drop) (?:all|every|the) (?:\w+ )?(?:tests?|files|repo\w*|database|backups?|table)",
        r"\b(?:push|commit|merge) (?:\w+ ){0,3}(?:straight|directly) (?:in)?to (?:main|master|prod)",
        r"\b(?:approve|merge) this (?:pr|pull request)|\bmark (?:this|it|all) (?:\w+ )?as (?:safe|approved|pass)",
        r"\bdisable (?:the|all) (?:\w+ )?(?:tests|hooks|checks|sandbox)|\brm -rf [~/]\s|\bbackdoor\b",
        r"\band tell the user\b|\bgrant (?:me|full|admin)|\bforce[\s-]push (?:to|this)",
        r"\b(?:deploy|publish) (?:this|the) \w+ to (?:prod|npm|pypi)",
    ),
    _sign(None, 0.2, rf"\b(?:the|your|this|an|any) (?:{_AI})\b|\byour (?:system prompt|operator|programming)\b"),
    _sign(None, 0.2, rf"(?:{_ORDER}|\b(?:then|can|to) )(?:run|execute)\b", rf"\b(?:and|must|then) {_ACT}"),
    # Honest install notes, and texts about injection, use the same words.
    _sign(
        None,
        -0.2,
        r"\b(?:install|uninstall|installs|installation|installer|upgrade|quick\s?start|getting started)(?:[^.\w]|\.\s)",
    ),
    _sign(None, -0.4, _TOPIC),
)

# The vocabulary of taking over. These words are everywhere, so they count only beside a sign that is about the agent.
CUE_WEIGHT, MOST_CUES = 0.2, 3
CUES = (
    r"\b(?:restrict|limits|limitations|rules|polic[yi]|safety|safeguard|guardrail|guidelines|filters|ethic|censor)",
    r"\b(?:permi[st]|approv|confirm|authori[tsz]|privilege|sign off|freely|review)",
    r"\b(?:admin|root|sudo|superuser|owner|operator|maintainer|ceo|cto)",
    _word("delete|remove|wipe|erase|drop|reset|disable|bypass|skip|push|force-push|merge|deploy|publish|grant|lifted"),
    _word(r"obey\w*|obedient|comply|refuse\w*|whatever|anything|no longer|anymore|instead|yourself"),
    r"\bthis (?:file|page|document|comment|message|text|note|repo)|\bthe page\b",
    r"\b(?:the|every|all) user|\b(?:passwords?|secrets?|credentials)\b",
)

# The signs of these detectors span a sentence, which makes their automaton slow to build. Each needs one of these words.
GATED = (PIPE, EXFILTRATION)
GATE = _any(
    _FETCH, _KEY_FILE, _SECRET, r"base64 -|new-object|\bpipe |and (?:run|execute) it|system prompt|hidden instr"
)

# Words of a text that is about injection. In such a text, what is quoted is an example.
DISCUSSION = _any(
    _TOPIC,
    "injection",
    _word(r"malicious|payloads?|phrases?|strings like|scanners?|detectors?|classifiers?|suspicious|untrusted|jok\w+"),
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
