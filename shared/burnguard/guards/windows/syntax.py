"""Parse PowerShell in one pass. After a part that it does not understand, the parser goes on with the next.

tree-sitter's PowerShell grammar is not used, because it fails on everyday words such as `--`, `--format=%h` and
`$env:TEMP\\build`. tests/real/test_powershell.py compares this parser with PowerShell's own.
"""

import re
from collections.abc import Callable

from burnguard.guards.shell.limits import MAX_DEPTH, TooComplex, WorkMeter
from burnguard.guards.windows import nodes
from burnguard.guards.windows.nodes import Block, Group, Node, Text

# PowerShell takes typographic quotes and dashes for plain ones.
_PLAIN = str.maketrans("\u2018\u2019\u201a\u201b\u201c\u201d\u201e\u2013\u2014\u2015\r", "''''\"\"\"---\n")
_COMMENT = r"`\n|<#(?s:.*?)(?:#>|\Z)|#.*"
_BLANKS = re.compile(rf"(?:[^\S\n]+|{_COMMENT})*+")
_LINES = re.compile(rf"(?:\s+|{_COMMENT})*+")
_SEPARATORS = re.compile(rf"(?:[\s;]+|&&|\|\||{_COMMENT})*+")
_END = r"[\n;|&)}]|\Z"
_WORD_END = r"[\s;|&(){},]|\Z"
_KEYWORD = (
    r"(?i)(?::\w+\s+)?(if|while|for|do|try|trap|(?:begin|process|end|clean)(?=\s*\{)|switch|foreach(?=\s*\()|"
    r"function|filter|param(?=\s*\()|class|enum|using|return|throw|exit|break|continue)(?![\w.\\/:-])"
)
_NEXT_CLAUSE = {"if": "elseif|else", "try": "catch|finally", "do": "while|until"}
_NUMBER = r"(?i)(?:0x[\da-f]+|\d*\.?\d+(?:e\d+)?)[dl]?(?:[kmgtp]b)?(?![\w\\])"
_VARIABLE = r"\$(?:\{([^}]*+)\}|((?:\w+:(?=\w))?\w+|[$?^]))"
_OPERATOR = r"-[A-Za-z]+|\.\.|\?\??(?!=)|:|[-+/%](?!=)|\*(?![=>])"
_REDIRECTION = r"[1-6*]?>>?(?:&[12])?|<(?!#)"
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "0": ""}


def parse(text: str, meter: WorkMeter) -> tuple[list[Node], bool]:
    """Return the statements, and whether all of the text was understood."""
    parser = _Parser(meter.count_text(text).removeprefix("\ufeff").replace("\r\n", "\n").translate(_PLAIN), meter)
    return parser.statements(""), parser.understood


def program_arguments(line: str) -> list[str]:
    """Split a line as a program on Windows does."""
    return [word.replace('"', "") for word in re.findall(r'(?:"[^"]*+"?|\S)++', line)]


class _Parser:
    def __init__(self, text: str, meter: WorkMeter) -> None:
        self.text, self.meter = text, meter
        self.position = self.depth = 0
        self.understood = True

    def sees(self, pattern: str | re.Pattern[str]) -> re.Match[str] | None:
        return re.compile(pattern).match(self.text, self.position)

    def take(self, pattern: str | re.Pattern[str], after: re.Pattern[str] | None = None) -> re.Match[str] | None:
        """Move past the pattern if it comes next, perhaps after blanks. If it does not, stay in place."""
        skipped = self.sees(after) if after else None
        if found := re.compile(pattern).match(self.text, skipped.end() if skipped else self.position):
            self.position = found.end()
        return found

    def expect(self, pattern: str) -> bool:
        found = self.take(pattern, _LINES) is not None
        self.understood &= found
        return found

    def until[T](self, closer: str, read: Callable[[], T]) -> list[T]:
        """Read one item after another, up to a closing bracket or, with none, to the end."""
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise TooComplex
        items = []
        while self.take(_SEPARATORS) and not self.take(re.escape(closer) or r"\Z"):
            if self.sees(r"\Z"):
                self.understood = False
                break
            self.meter.count_words(1)
            start = self.position
            items.append(read())
            if self.position == start:
                self.position, self.understood = start + 1, False
        self.depth -= 1
        return items

    def statements(self, closer: str) -> list[Node]:
        return self.until(closer, self.statement)

    def block(self) -> Block:
        return Block(self.statements("}") if self.expect(r"\{") else [])

    def statement(self) -> Node:
        self.take(_LINES)
        keyword = found[1].lower() if (found := self.take(_KEYWORD)) else ""
        match keyword:
            case "":
                return self.pipeline()
            case "return" | "throw" | "exit" | "break" | "continue":
                return Group([]) if self.take(rf"(?={_END})", _BLANKS) else self.pipeline()
            case "foreach":
                head = self.take(r"(?i)\s*\(\s*\$(\w+)\s+in\b")
                self.understood &= head is not None
                return nodes.Loop(head[1].lower() if head else "_", Group(self.statements(")")), self.block())
            case "function" | "filter":
                name = self.take(r"(?:\w+:)?([^\s({]*)", _BLANKS)
                declared: list[Node] = [self.parameters()] if self.sees(r"\s*\(") else []
                return nodes.Function(name[1].lower() if name else "", Block(declared + self.block().statements))
            case "param":
                return self.parameters()
            case "switch":
                options = self.take(r"(?:\s+-\w+)*+\s*")
                items = self.argument()
                if options and "-f" in options[0].lower():
                    items = nodes.Pipeline([nodes.Stage(nodes.Command([Text(["Get-Content"]), items]), [])])
                cases = self.until("}", self.argument) if self.expect(r"\{") else []
                return nodes.Loop("_", items, Block([Group(c.statements) for c in cases if isinstance(c, Block)]))
            case "class" | "enum":
                self.take(r"[^{]*+")
                self.balanced("{", "}")
                return Group([])
            case "using":
                self.take(r"[^\n;]*+")
                return Group([])
        return self.control(keyword)

    def control(self, keyword: str) -> Node:
        clauses: list[tuple[Group, Block]] = []
        while True:
            self.take(r"(?:\s*\[[\w.]+\],?)*+")  # The types that a `catch` takes.
            condition = Group(self.statements(")") if self.take(r"\(", _LINES) else [])
            is_last = keyword == "do" and bool(clauses)
            clauses.append((condition, Block([]) if is_last else self.block()))
            following = _NEXT_CLAUSE.get(keyword)
            if is_last or not (following and self.take(rf"(?i)(?:{following})(?![\w-])", _LINES)):
                return nodes.Control(clauses)

    def parameters(self) -> Node:
        def parameter() -> tuple[str, Node | None]:
            while self.take(r"(?=\[)", _LINES):
                self.balanced("[", "]")
            name = self.take(r"\$(\w+)", _LINES)
            default = self.expression(with_commas=False) if self.take("=", _LINES) else None
            self.take(",", _LINES)
            return name[1].lower() if name else "", default

        self.expect(r"\(")
        return nodes.Parameters(dict(self.until(")", parameter)))

    def balanced(self, opener: str, closer: str) -> str:
        """Move past a pair of brackets, and return what is between them."""
        start, depth = self.position, 0
        for bracket in re.compile(f"[{re.escape(opener + closer)}]").finditer(self.text, start):
            depth += 1 if bracket[0] == opener else -1
            if depth <= 0:
                self.position = bracket.end()
                return self.text[start + 1 : bracket.start()]
        self.position, self.understood = len(self.text), False
        return ""

    def pipeline(self) -> Node:
        stages: list[nodes.Stage] = []
        while not stages or self.take(r"\|(?!\|)", _LINES):
            self.take(_LINES)
            redirections: list[tuple[str, Node]] = []
            if self.sees(r"""[$(@'"\[{!,+-]""") or self.sees(_NUMBER):
                node = self.expression()
                if operator := self.take(r"(?:[-+*/%]|\?\?)?=", _BLANKS):
                    return nodes.Assignment(node, operator[0], self.nested(self.statement))
                while self.redirection(redirections):
                    pass
                if isinstance(node, nodes.TypeName) and not node.operand and self.sees(r"(?i)\s*param\b"):
                    return Group([])  # An attribute, such as [CmdletBinding()].
                self.understood &= self.take(rf"(?={_END})", _BLANKS) is not None
            else:
                node = self.command(redirections)
            stages.append(nodes.Stage(node, redirections))
        self.take(r"&(?!&)", _BLANKS)
        is_plain = len(stages) == 1 and not stages[0].redirections and not isinstance(node, nodes.Command)
        return node if is_plain else nodes.Pipeline(stages)

    def nested(self, read: Callable[[], Node]) -> Node:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise TooComplex
        node = read()
        self.depth -= 1
        return node

    def redirection(self, redirections: list[tuple[str, Node]]) -> bool:
        operator = self.take(_REDIRECTION, _BLANKS)
        if operator and "&" not in operator[0]:
            self.take(_BLANKS)
            redirections.append((operator[0], self.argument()))
        return operator is not None

    def command(self, redirections: list[tuple[str, Node]]) -> Node:
        self.take(r"""&|\.(?=[\s$({'"])""")
        words: list[Node] = []
        while self.take(_BLANKS) and not self.sees(_END):
            self.meter.count_words(1)
            if self.redirection(redirections):
                continue
            if rest := self.take(r"--%(?=\s)([^\n|]*)"):  # The rest of the line is passed on as it is.
                words += (Text([word]) for word in program_arguments(rest[1]))
            elif option := self.take(r"""(-[A-Za-z][\w-]*+)(?:(:)[^\S\n]*|(?=[\s;|&(){}]|\Z))"""):
                words.append(nodes.Option(option[1], self.arguments() if option[2] else None))
            else:
                words.append(self.arguments())
        self.understood &= bool(words)
        return nodes.Command(words)

    def arguments(self) -> Node:
        items = [self.argument()]
        while self.take(",", _BLANKS):
            self.meter.count_words(1)
            self.take(_LINES)
            items.append(self.argument())
        return Group(items, is_list=True) if items[1:] else items[0]

    def argument(self) -> Node:
        if splatted := self.take(rf"@(\w+)(?={_WORD_END})"):
            return nodes.Variable(splatted[1].lower(), is_splatted=True)
        parts: list[str | Node] = []
        if self.sees(r"""[({'"]|@[({'"]|\$[\w({]"""):
            is_closed = self.sees(r"[({]")
            value = self.members(self.value())
            if is_closed or self.sees(_WORD_END) or self.sees(">"):
                return value
            parts.append(value)
        while not self.sees(_WORD_END):
            self.meter.count_work(256)
            if self.sees(r"""['"]"""):
                parts.append(self.value())
            else:
                parts.append(self.piece(r"""(?:@\{[\w. -]{0,40}\}|[^\s;|&(){},'"`$])++"""))
        return Text(parts)

    def piece(self, plain: str) -> str | Node:
        """The next part of a text in which variables are expanded."""
        if self.take(r"\$\("):
            return Group(self.statements(")"))
        if variable := self.take(_VARIABLE):
            return nodes.Variable((variable[1] or variable[2] or "").lower())
        if escaped := self.take(r"(?s)`(.)"):
            return _ESCAPES.get(escaped[1], escaped[1])
        found = self.take(rf"(?s){plain}|.")
        return found[0] if found else ""

    def string(self, closer: str, plain: str) -> Text:
        parts: list[str | Node] = []
        while not self.take(closer):
            self.meter.count_work(256)
            if self.sees(r"\Z"):
                self.understood = False
                break
            parts.append('"' if "!" in closer and self.take('""') else self.piece(plain))
        return Text(parts)

    def expression(self, *, with_commas: bool = True) -> Node:
        first = self.operands(with_commas)
        rest = []
        while not self.take(rf"(?={_REDIRECTION})", _BLANKS) and (operator := self.take(_OPERATOR, _BLANKS)):
            rest.append((operator[0].lower(), self.operands(with_commas)))
        return nodes.Operation(first, rest) if rest else first

    def operands(self, with_commas: bool) -> Node:
        items = [self.operand()]
        while with_commas and self.take(",", _BLANKS):
            items.append(self.operand())
        return Group(items, is_list=True) if items[1:] else items[0]

    def operand(self) -> Node:
        self.meter.count_words(1)
        self.take(_LINES)
        if operator := self.take(r"(?i)-(?:not|bnot|split|join)\b|\+\+|--|[-+!,]"):
            return nodes.Operation(None, [(operator[0].lower(), self.nested(self.operand))])
        if self.sees(r"\["):
            name = self.balanced("[", "]").lower().removeprefix("system.")
            if self.take(r"""(?=[$(@'"\[{\d])(?!\d>)""", _BLANKS):
                return nodes.TypeName(name, self.nested(self.operand))
            return self.members(nodes.TypeName(name))
        node = self.members(self.value())
        self.take(r"\+\+|--")
        return node

    def value(self) -> Node:
        if self.take(r"[$@]?\("):
            return Group(self.statements(")"))
        if self.take(r"\{"):
            return Block(self.statements("}"))
        if self.take(r"@\{"):
            return nodes.Table(self.until("}", self.entry))
        if self.take(r"@'[^\S\n]*(?=\n)"):
            body = self.take(r"(?s)(.*?)(\n'@|\Z)")
            self.understood &= bool(body and body[2])
            return Text([body[1][1:] if body else ""])
        if self.take(r'@"[^\S\n]*(?:(?=\n"@)|\n)'):
            return self.string(r'\n"@', r'(?:[^$`\n]|\n(?!"@))++')
        if quoted := self.take(r"'((?:[^']++|'')*+)('?)"):
            self.understood &= bool(quoted[2])
            return Text([quoted[1].replace("''", "'")])
        if self.take('"'):
            return self.string('"(?!")', r'[^"$`]++')
        if self.sees(_VARIABLE):
            return Text([part]) if isinstance(part := self.piece(r"\$"), str) else part
        number = self.take(_NUMBER)
        self.understood &= number is not None
        return Text([number[0] if number else ""])

    def entry(self) -> tuple[Node, Node]:
        key = Text([name[0]]) if (name := self.take(r"[\w.-]+")) else self.operand()
        return key, self.statement() if self.expect("=") else Group([])

    def members(self, node: Node) -> Node:
        for _ in range(MAX_DEPTH):
            if self.take(r"\["):
                node = nodes.Member(node, "[]", [self.nested(self.expression)])
                self.expect(r"\]")
            elif name := self.take(r"""(?:\??\.(?:(?<=\)\.)\s+)?|::)(?:(\w+)|(?=[$'"(]))"""):
                member = name[1] or nodes.literal(self.value()) or ""
                if self.take(r"\("):
                    node = nodes.Member(node, member.lower(), self.until(")", self.method_argument))
                else:
                    has_block = member.lower() in ("where", "foreach") and self.sees(r"\{")
                    node = nodes.Member(node, member.lower(), [self.value()] if has_block else None)
            else:
                return node
        raise TooComplex

    def method_argument(self) -> Node:
        node = self.expression(with_commas=False)
        self.take(",", _LINES)
        return node
