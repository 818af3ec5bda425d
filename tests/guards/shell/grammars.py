"""Random command lines and inline scripts, for the fuzz tests. All of it is only ever text to judge."""

import ast
import inspect
import re
import shlex
from functools import cache

from burnguard.guards.shell import command_line, git, inline_scripts, interpreters
from tests.guards.world import labelled_commands


def choices(text):
    return [each.replace("⏎", "\n") for each in re.split(r"\s+¦\s+", text.strip())]


# A grammar maps a symbol to its choices, in which `@symbol@` expands further. The first choice must be the shortest.
COMMON = {
    "path": choices(
        r"""a.txt ¦ .env ¦ ~ ¦ ~/.ssh ¦ / ¦ . ¦ .. ¦ ../.. ¦ src/app.ts ¦ src/main.py ¦ package.json ¦ pyproject.toml
        ¦ tsconfig.json ¦ .git ¦ .git/hooks/ ¦ /dev/sda ¦ /dev/fd/63 ¦ /tmp/x ¦ * ¦ src/*.ts ¦ [ ¦ [z-a] ¦ - ¦ é ¦ \0
        ¦ \x00 ¦ ~/.burn ¦ .claude/settings.json ¦ a.txt/b ¦ @path@/@path@ ¦ @path@@path@ ¦ @long@"""
    ),
    "long": ["x" * 300, "a/" * 80, "../" * 80, "", "\ud800", "\0", "9" * 5000, "²", "\U0010ff00", "\U0010ff101"],
    "name": choices("a ¦ a ¦ a ¦ b ¦ home"),
}
SHELL = COMMON | {
    "start": choices(
        r"""@simple@ ¦ @simple@ ¦ @simple@ ¦ @start@; @start@ ¦ @start@ && @start@ ¦ @start@ | @start@ ¦ @start@⏎@start@
        ¦ ( @start@ ) ¦ { @start@; } @redirection@ ¦ if @start@; then @start@; else @start@; fi
        ¦ for @name@ in @words@; do @start@; done ¦ for @name@ do @start@; done ¦ for ((;;)); do @start@; done
        ¦ while read @name@; do @start@; done @redirection@ ¦ case @word@ in @word@) @start@;; esac ¦ [[ @words@ ]]
        ¦ @name@() { @start@; }; @name@ @words@ ¦ function @name@ ( @start@ ) ¦ ! @start@ ¦ @start@ & ¦ (( @word@ ))
        ¦ @name@=@word@ @simple@ ¦ @name@+=@word@; @start@ ¦ @name@=(@words@); @start@ ¦ @start@ # @word@
        ¦ @simple@ <<E⏎@start@⏎E⏎: ¦ @simple@ <<-'E' | @simple@⏎@start@⏎E⏎: ¦ sh -c @quoted@ ¦ eval @quoted@
        ¦ echo @quoted@ | @simple@ ¦ echo @quoted@ > a.sh; . ./a.sh; ./a.sh ¦ @oneliner@ ¦ @words@ ¦ @redirection@
        ¦ apply_patch <<'E'⏎@patch@⏎E⏎:"""
    ),
    "simple": choices(
        "@program@ ¦ @program@ ¦ @program@ @redirection@ ¦ @redirection@ @program@ ¦ @program@ @program@"
    ),
    "words": choices("@word@ ¦ @word@ @words@"),
    "word": choices(
        r"""@path@ ¦ @path@ ¦ @path@ ¦ '' ¦ "" ¦ "@word@" ¦ '@path@' ¦ $'@path@' ¦ $@name@ ¦ "$@" ¦ $1 ¦ ${@name@} ¦ ${}
        ¦ ${@name@:-@word@} ¦ ${@name@%@word@} ¦ ${@name@:+@word@} ¦ ${@name@:?} ¦ ${@name@[@]} ¦ ${#@name@} ¦ $ ¦ \
        ¦ $(@start@) ¦ `@simple@` ¦ <(@start@) ¦ >(@start@) ¦ $() ¦ $((1+@word@)) ¦ {@word@,@word@} ¦ {,} ¦ {} ¦ \;
        ¦ @word@@word@ ¦ ~@name@ ¦ @name@=@word@ ¦ %s%d ¦ -- ¦ ::: ¦ http://a.test/@path@ ¦ a:@path@"""
    ),
    "redirection": choices(
        "> @word@ ¦ >> @word@ ¦ < @word@ ¦ <<< @word@ ¦ 2>&1 ¦ &> @word@ ¦ >&@word@ ¦ 3<>@word@ ¦ >&- ¦ >| @word@"
    ),
    "patch": choices(
        """+eval(a) ¦ -{} ¦ @@ ¦ @@ @name@ ¦ *** End of File ¦ *** Move to: @path@ ¦ *** Delete File: @path@
        ¦ *** Add File: @path@⏎@patch@ ¦ *** Update File: @path@⏎@patch@ ¦ @patch@⏎@patch@ ¦ @patch@⏎⏎@patch@"""
    ),
}
_SCRIPT = COMMON | {
    "start": choices("@statement@ ¦ @statement@; @start@ ¦ @statement@⏎@start@ ¦ @name@ = @value@⏎@start@"),
    "call": choices(
        """@function@(@arguments@) ¦ @function@() ¦ @module@.@function@(@arguments@) ¦ @value@.@function@(@arguments@)
        ¦ @value@.@function@() ¦ @value@(@arguments@)"""
    ),
    "arguments": choices("@value@ ¦ @value@ ¦ @value@, @arguments@"),
    "module": choices("os ¦ os.path ¦ shutil ¦ subprocess ¦ fs ¦ require('fs') ¦ require('rimraf') ¦ File ¦ Path"),
    "text": choices("@path@ ¦ @path@ ¦ w ¦ > ¦ rm -rf @path@ ¦ {@name@} ¦ ${@name@} ¦ #{@name@} ¦ {} ¦ @text@ @text@"),
}
_VALUES = """@name@ ¦ '@text@' ¦ "@text@" ¦ '' ¦ [] ¦ [] ¦ () ¦ [@arguments@] ¦ (@arguments@) ¦ @call@ ¦ @call@ ¦ 1
    ¦ @value@ + @value@ ¦ @value@ / @value@ ¦ ''.split() ¦ @value@[0] ¦ `@text@` ¦ """
_STATEMENTS = "@call@ ¦ @call@ ¦ @name@ = @value@ ¦ @name@ = @value@ ¦ "
SCRIPTS = {
    "python3 -c": _SCRIPT
    | {
        "value": choices(
            _VALUES
            + """f"@text@" ¦ rb'''@text@''' ¦ sys.argv[1] ¦ os.environ['HOME'] ¦ args=@value@ ¦ *@value@ ¦ {@name@: 1}
            ¦ [@call@ for @name@ in @value@] ¦ [#⏎@value@] ¦ lambda: @call@ ¦ (@name@ := @value@)"""
        ),
        "statement": choices(
            _STATEMENTS
            + """for @name@ in @value@: @statement@ ¦ from os import @function@ as @name@ ¦ @name@: int
            ¦ with @call@ as @name@: @statement@ ¦ @name@, @name@ = @value@"""
        ),
    },
    "node -e": _SCRIPT
    | {
        "value": choices(
            _VALUES
            + """process.argv[2] ¦ process.env.HOME ¦ /a/ ¦ {recursive: true} ¦ ...@value@ ¦ [,] ¦ [/**/] ¦ a => @call@
            ¦ await @call@ ¦ new @call@ ¦ @function@`@text@` ¦ @value@?.@function@()"""
        ),
        "statement": choices(
            _STATEMENTS
            + """const @name@ = @value@ ¦ let @name@ ¦ for (const @name@ of @value@) @statement@ ¦ for (;;) {}
            ¦ const {@function@: @name@} = @module@ ¦ import {@function@ as @name@} from 'fs'"""
        ),
    },
    "ruby -e": _SCRIPT
    | {
        "value": choices(_VALUES + "%x(@text@) ¦ %x ¦ %w[a b] ¦ ENV['HOME'] ¦ Dir.home ¦ :a ¦ force: true"),
        "statement": choices(_STATEMENTS + "@function@ @arguments@ ¦ @value@.each { |@name@| @statement@ } ¦ a.()"),
    },
    "perl -e": _SCRIPT
    | {
        "value": choices(_VALUES + """$@name@ ¦ qx(@text@) ¦ "$ENV{HOME}/a" ¦ @value@ . @value@"""),
        "statement": choices(
            _STATEMENTS + """my $@name@ = @value@ ¦ open(F, "@text@", @value@) ¦ unlink @arguments@"""
        ),
    },
    "php -r": _SCRIPT
    | {
        "value": choices(_VALUES + "$@name@ ¦ @value@ . @value@ ¦ array(@arguments@) ¦ a: @value@ ¦ ..."),
        "statement": choices(_STATEMENTS + "$@name@ = @value@; ¦ @call@; ¦ ?> @text@ <?php"),
    },
}


@cache
def _words_in(module):
    """The words in a module's strings: the options, subcommands and functions that it looks for."""
    texts = (node.value for node in ast.walk(ast.parse(inspect.getsource(module))) if isinstance(node, ast.Constant))
    tables = (text for text in texts if isinstance(text, str) and not text.endswith("."))
    return sorted({word for text in tables for word in text.split() if re.fullmatch(r"[\w.=+-]+", word)})


def generate(grammar, chance, symbol="start", depth=0):
    def more(symbol, grammar=grammar):
        return generate(grammar, chance, symbol, depth + 1)

    match symbol:
        case "program":
            name = chance.choice([*command_line._PROGRAMS, *["git"] * 40])
            module = inspect.getmodule(command_line._PROGRAMS[name])
            known = _words_in(interpreters if module is command_line else module)
            spelling = chance.choice(["{}"] * 12 + ["{}2", "{}.exe", "{}.", "./{}", "{}" + "1" * 70 + "x"])
            count = chance.randrange(6) * (depth < 8)
            args = [chance.choice(known) if chance.random() < 0.6 else more("word") for _ in range(count)]
            if name == "git":
                args.insert(
                    chance.choice((0, 0, 0, 2)), chance.choice([*git._DISCARDS, *git._OTHER_CHECKS, *git._VALUED])
                )
            return " ".join([spelling.format(name), *args])
        case "function":
            return chance.choice(_words_in(inline_scripts))
        case "quoted":
            return shlex.quote(more("start"))
        case "oneliner":
            return one_liner(chance)
    chosen = chance.choice(grammar[symbol]) if depth < 7 else grammar[symbol][0]
    return re.sub(r"@([a-z]+)@", lambda found: more(found[1]), chosen)


def damaged(text, chance):
    """Half of the time, cut pieces out or put punctuation in, so that the parsers must recover."""
    for _ in range(chance.choice((0, 0, 0, 1, 1, 3))):
        at = chance.randrange(len(text) + 1)
        text = (
            text[:at] + chance.choice(["", "", *"()[]{}'\"`$\\,=:#<>\n"]) + text[at + chance.choice((0, 1, 5, 999)) :]
        )
    return text


def running(interpreter, code, chance):
    """One of the ways in which an agent gives code to an interpreter."""
    program = interpreter.split()[0]
    return chance.choice(
        [
            f"{interpreter} {shlex.quote(code)}",
            f"{interpreter} {shlex.quote(code)} .env",
            f"{program} - <<'END'\n{code}\nEND\n:",
            f"{program} <<END\n{code}\nEND\n:",
        ]
    )


def one_liner(chance, interpreter=None):
    interpreter = interpreter or chance.choice(list(SCRIPTS))
    code = f"{generate(SCRIPTS[interpreter], chance)}\nopen(a)"  # A script without such a call is not even parsed.
    return running(interpreter, damaged(code, chance), chance)


@cache
def _examples():
    return [line.split(" ") for lines in labelled_commands().values() for line in lines]


def changed_example(chance):
    """A labelled command with some words dropped or replaced. These reach options that chance alone seldom combines."""
    words = list(chance.choice(_examples()))
    for _ in range(chance.choice((1, 1, 2, 3))):
        at = chance.randrange(len(words) + 1)
        new = chance.choice(([], [generate(SHELL, chance, "word", 4)], [chance.choice(chance.choice(_examples()))]))
        words[at : at + chance.choice((0, 1, 1, 99))] = new
    return " ".join(words)


def random_line(chance):
    return damaged(generate(SHELL, chance), chance)
