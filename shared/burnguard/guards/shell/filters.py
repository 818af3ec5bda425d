"""Programs that pass on part of their input. They keep its marks, unless they leave out what was marked."""

import re

from burnguard.guards.placeholders import UNKNOWN
from burnguard.guards.rulebooks import variables
from burnguard.guards.shell.marks import Marked
from burnguard.guards.shell.options import Options, names
from burnguard.guards.shell.readers import grep_options, shows_only_names
from burnguard.guards.shell.walker import ProgramCall

_PASS_ON = (
    "cat tac tee less more bat nl strings xxd od hexdump base64 rev paste column fold fmt tr sort uniq head tail cut "
    "sed awk gawk jq yq gojq json_pp"
)
_GREPS = "grep egrep fgrep rg"
_SHORT_PART = 16  # This many characters tell one key from another, and do not give it away.
# A substitution that replaces the rest of each line, or each character.
_SED_HIDES = r"s([^\w\s])(?:.*?(?:\.|\[\^[^]]+\])\\?[*+]\$?|\.)\1(?!\\1\1)(?:\\1)?[^&\\]*?\1"
_SECRET_FIELD = r"(?i)data|secret|token|key|pass|value|cred|auth|parameter"


def carry_marks(call: ProgramCall, output: str) -> str:
    """The program's output, with those marks of its input that it keeps."""
    if call.program not in names(f"{_PASS_ON} {_GREPS}"):
        return output
    for mark, marked in call.walker.marks.found_in(call.stdin).items():
        output = output.replace(mark, "")
        if _keeps(call, marked):
            output = UNKNOWN + mark + output.removeprefix(UNKNOWN)
    return output


def _keeps(call: ProgramCall, marked: Marked) -> bool:
    if call.program in names(_GREPS):
        options, patterns = grep_options(call)
        if options.has("-q -c -l --quiet --count") or shows_only_names(options, patterns):
            return False
        if options.has("-v --invert-match"):
            is_about_secrets = all(re.search(word, " ".join(patterns).lower()) for word in ("key", "token", "secret"))
            return not (marked.is_listing and is_about_secrets)
        return not marked.receivers and variables.may_be_selected(call.review, patterns)
    return bool(marked.receivers) or not _hides_values(call)


def _hides_values(call: ProgramCall) -> bool:
    line = " ".join(call.args)[:1000]
    if call.program in ("cut", "head", "tail"):
        options = Options(call.args, "-d -f -c -b -n --delimiter --fields --bytes --characters")
        part = re.fullmatch(r"(?:1?-)?(\d{1,4})", "".join(options.values("-c -b --bytes --characters")))
        return options.values("-f --fields") == ["1"] or bool(part and int(part[1]) <= _SHORT_PART)
    if call.program == "sed":
        return re.search(_SED_HIDES, line) is not None
    if call.program in ("awk", "gawk"):
        shown = re.sub(r"(?:length|substr) ?\([^)]*\)|\$\w+ ?[=!]?[=~]", "", line)
        return "print" in shown and not re.search(r"\$(?!1\b)|print *[;}]", shown)
    if call.program in ("jq", "yq", "gojq"):
        query = next(iter(Options(call.args).operands), ".")[:1000].replace("metadata", "")
        is_whole = re.fullmatch(r"[.\[\] ]*|\.items\W*|e|eval", query)
        is_shortened = re.search(r"\b(?:keys|keys_unsorted|length|has\(.*\)|\.key)[\[\] ]*$", query)
        return bool(is_shortened) or not (is_whole or re.search(_SECRET_FIELD, query))
    return False
