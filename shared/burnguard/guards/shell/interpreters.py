"""Python, Node, Ruby, Perl and PHP on the command line: find the code that they are given."""

import re

from burnguard.guards.placeholders import DOWNLOAD, UNKNOWN
from burnguard.guards.shell.options import Options
from burnguard.guards.shell.rule_matching import apply_rulebooks
from burnguard.guards.shell.walker import ProgramCall, unknown_output

# For each interpreter: its grammar, the options that carry code, and its other options that take a value.
# Ruby's grammar reads enough of Perl.
_JAVASCRIPT = ("javascript", "-e -p --eval --print", "-r --require --import --loader --env-file")
_LANGUAGES = {
    **dict.fromkeys(("python", "pypy", "py"), ("python", "-c", "-m -W -X")),
    **dict.fromkeys(("node", "nodejs", "deno", "bun", "tsx", "ts-node"), _JAVASCRIPT),
    "ruby": ("ruby", "-e", "-r -I"),
    "perl": ("ruby", "-e -E", "-I"),
    "php": ("php", "-r", "-d"),
}


def run(call: ProgramCall) -> str:
    name = call.program
    grammar, carry_code, valued = _LANGUAGES[name]
    args = ["-e" if arg == "-pe" and grammar == "javascript" else arg for arg in call.args]
    if grammar == "python" and (module := _module(args)):
        return _run_module(call, *module)
    options = Options(args, f"{carry_code} {valued}", attached="-i -M -m -F" * (name in ("perl", "ruby")), leading=True)
    code, operands = "\n".join(options.values(carry_code)), options.operands
    if name in ("deno", "bun") and operands[:1] in (["eval"], ["run"], ["x"]):
        verb, operands = operands[0], Options(operands[1:], leading=True).operands
        if verb == "x":
            return call.run(operands)
        code = "".join(operands[:1]) if verb == "eval" else code
    marks = ""
    if operands and not code:  # Rulebooks know `python manage.py` as manage.py, and `php artisan` as artisan.
        marks = apply_rulebooks(call, operands[0].rpartition("/")[2].lower(), operands[1:])
    if name in ("perl", "ruby") and options.has("-i"):
        call.edit(*operands[not code :])
    elif name in ("perl", "ruby") and options.has("-n -p"):
        call.read(*operands[not code :])
    if not code and not options.has("--version -V -v --check -c -l"):
        code = call.content("-" if not operands or options.after_dashes else operands[0])
        if operands and re.search(r"(?:^|/)(?:burn|burnguard(?:/__main__\.py)?)$", operands[0]):
            return call.run(["burn", *operands[1:]])
    if name == "perl":
        code = re.sub(r"\bqx[({]([^(){}]*+)[)}]", r"`\1`", code)
    if code.lstrip().startswith(DOWNLOAD):
        call.flag("download.execute")
    elif len(code) > 1:
        from burnguard.guards.shell.inline_scripts import examine

        if options.has("-p --print") or "-pe" in call.args:
            code = f"console.log({code})" if re.fullmatch(r"process\.env[\w.]*", code) else code
        marks += examine(call, code, grammar, operands)
    return unknown_output(call.stdin) + marks.replace(UNKNOWN, "")


def _module(args: list[str]) -> tuple[str, list[str]] | None:
    """The module and its arguments in `python -m MODULE ...`. Python's own options end there."""
    for end in range(1, min(len(args), 8) + 1):
        options = Options(args[:end], "-c -m -W -X", leading=True)
        if options.operands or options.has("-c"):
            return None
        if module := "".join(options.values("-m")):
            return module, args[end:]
    return None


def _run_module(call: ProgramCall, module: str, args: list[str]) -> str:
    if module.partition(".")[0] == "burnguard":
        return call.run(["burn", *args])
    if module in ("json.tool", "base64"):
        return call.run(["base64", *args])
    if module in ("pip", "pipx", "uv", "pre_commit"):
        return call.run([module.replace("_", "-"), *args])
    return apply_rulebooks(call, module, args) or unknown_output(call.stdin)
