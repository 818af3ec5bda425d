"""A `Launch` in the language of sh, PowerShell or cmd, and one command that several of those shells can run.

Some hosts ask the user to trust a hook again when its command changes, so change this text only for good reason.
Some replace `$NAME` in their settings by the variable's value, so the text avoids `$PATH`, `$HOME` and `$env:`.
"""

import re
from shlex import join, quote, split

from burnguard.hook_scripts import MARK, QUICK_START
from burnguard.setup.wiring.launch import Launch

# A host may put the command after a pipe, as in `PAYLOAD | COMMAND`. In PowerShell, `set` then keeps the payload.
KEEP_PAYLOAD = "set burnguard; "
USE_UTF_8 = "$global:OutputEncoding = [Text.UTF8Encoding]::new($false)"  # Windows PowerShell pipes ASCII by default.
_SH_DROPS_PAYLOAD = "cat >/dev/null 2>&1"
_POWERSHELL_DROPS_PAYLOAD = "try { [void][Console]::In.ReadToEnd() } catch {}"
# To sh, all between these two is one quoted argument of `set`. To PowerShell, both are complete and do nothing.
_POWERSHELL_STARTS, _POWERSHELL_ENDS = r"set x \''; ", r"; '\'; eval "


def sh(launch: Launch) -> str:
    """It means the same in sh, bash and zsh. A user's command usually does in fish too."""
    if launch.refuses_if_missing:
        missing = "exec sh -c " + quote(f'echo "{launch.if_missing}" >&2; exit 2')
    else:
        missing = f"exec echo {quote(launch.if_missing)}" if launch.if_missing else "exit 0"
    if launch.reads_payload:
        missing = f"{{ {_SH_DROPS_PAYLOAD}; {missing}; }}"
    if launch.argv:
        line = f"{MARK} {still_installed(launch.argv)} || {missing}; exec {sh_words([*launch.argv, *launch.args])}"
    else:
        words = join([launch.host, *launch.args])
        steps = (
            f"{MARK} burn=$(command -v burn || command -v ~/.local/bin/burn) || {missing}",
            # The first line of `burn` names its Python, which starts much faster on burn's own script.
            'read -r burn_py burn_hook 2>/dev/null <"$burn"',
            "burn_py=${burn_py#??}",
            f"burn_hook=${{burn_py%/bin/*}}/{QUICK_START}",
            f'[ -x "$burn_py" -a -f "$burn_hook" ] && exec "$burn_py" -S -E "$burn_hook" {words}',
            f'exec "$burn" hook {words}',
        )
        line = "; ".join(steps)
    return f"({line}) || echo {quote(launch.if_failed)}" if launch.if_failed else line


def still_installed(argv: list[str]) -> str:
    """A test in sh for whether the Python and the entry script in `argv` are still there."""
    return f"[ -x {sh_words(argv[:1])} -a -f {sh_words(argv[-1:])} ]"


def sh_words(words: list[str]) -> str:
    """A Windows path gets forward slashes, since Git Bash drops some backslashes from its command line."""
    return join(word.replace("\\", "/") if re.match(r"[A-Za-z]:\\|\\\\", word) else word for word in words)


def powershell(launch: Launch, *, piped: bool = False) -> str:
    """For Windows PowerShell 5.1 and later. With `piped`, it must follow `KEEP_PAYLOAD`."""
    if not launch.refuses_if_missing:
        missing = f"{powershell_string(launch.if_missing)}; exit 0" if launch.if_missing else "exit 0"
    elif launch.if_failed:
        missing = f"{powershell_string(launch.if_failed)}; exit 0"
    else:
        missing = f"[Console]::Error.WriteLine({powershell_string(launch.if_missing)}); exit 2"
    if launch.reads_payload:
        drop = f"if (!$burnguard) {{ {_POWERSHELL_DROPS_PAYLOAD} }}" if piped else _POWERSHELL_DROPS_PAYLOAD
        missing = f"{drop}; {missing}"
    if launch.argv:
        check = f"if ({powershell_is_gone(launch.argv)}) {{ {missing} }}"
        call = " ".join([powershell_call(launch.argv), *launch.args])
    else:
        find = "$burn = @(Get-Command burn, ~/.local/bin/burn.exe -CommandType Application -ErrorAction Ignore)[0]"
        check = f"{find}; if (!$burn) {{ {missing} }}"
        call = " ".join(["& $burn hook", launch.host, *launch.args])
    if piped:
        call = f"if ($burnguard) {{ {USE_UTF_8}; $burnguard | {call} }} else {{ {call} }}"
    if launch.if_failed:
        return f"{check}; {call}; if ($LASTEXITCODE -ne 0) {{ {powershell_string(launch.if_failed)} }}; exit 0"
    # PowerShell would go on after a program that cannot start, and would turn every failing exit code into 1.
    return f"{'trap { break }; ' * launch.refuses_if_missing}{check}; {call}; exit $LASTEXITCODE"


def powershell_is_gone(argv: list[str]) -> str:
    return f"(Test-Path -LiteralPath {powershell_string(argv[0])}, {powershell_string(argv[-1])}) -contains $false"


def powershell_call(argv: list[str]) -> str:
    return " ".join(["&", *(word if word.startswith("-") else powershell_string(word) for word in argv)])


def powershell_string(text: str) -> str:
    """It is plain ASCII with no single quote, so neither a code page nor `with_powershell` can spoil it."""

    def by_number(found: re.Match[str]) -> str:
        units = memoryview(found[0].encode("utf-16-le", "surrogatepass")).cast("H")
        return "".join(f"$([char]{unit})" for unit in units)

    return '"' + re.sub(r"[^ -~]|['$`]", by_number, text).replace('"', '""') + '"'


def with_powershell(sh_code: str, powershell_code: str) -> str:
    """One line, of which each shell runs its own part. `powershell_code` must exit, and hold no single quote.

    The part for sh comes last, since a host may append its payload as a here-document. PowerShell parses that part
    too, and there a curly quote ends a string as a straight one does.
    """
    quoted = re.sub("['\u2018-\u201b]+", lambda found: f"""'"{found[0]}"'""", sh_code)
    return f"{_POWERSHELL_STARTS}{powershell_code}{_POWERSHELL_ENDS}'{quoted}'"


def sh_part(command: str) -> str:
    """The code that sh runs, of a command that may be for PowerShell too."""
    return split(command)[-1] if command.removeprefix(KEEP_PAYLOAD).startswith(_POWERSHELL_STARTS) else command


def with_cmd(launch: Launch, others: str) -> str:
    """cmd runs only a command's first line, which to sh and PowerShell is a `set` and a comment.

    A project's line says nothing if burn is missing: a reply needs double quotes, which a host may spoil.
    """
    if launch.argv:
        if launch.refuses_if_missing:
            missing = f"echo {launch.if_missing}>&2& exit 2"
        else:
            missing = f"echo {launch.if_missing}& exit 0" if launch.if_missing else "exit 0"
        check = f'(if not exist "{launch.argv[-1]}" ({missing}))'
        call = [word if word.startswith("-") else f'"{word}"' for word in launch.argv]
    else:
        check = "(for %i in (burn.exe) do @set burn=%~$^PATH:i) & (if not defined burn exit 0)"
        call = ["burn.exe", "hook", launch.host]
    # Without this variable, cmd would prefer a `burn.exe` in the working directory.
    start = "set NoDefaultCurrentDirectoryInExePath=1 #"
    return f"{start}& {check} & {' '.join([*call, *launch.args])} & call exit %^errorlevel% & rem \n{others}"
