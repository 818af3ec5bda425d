"""Go through a PowerShell script in order, as `shell.walker` does for Bash. Every branch is followed."""

import posixpath
import re

from burnguard.guards.faults import COMMAND
from burnguard.guards.placeholders import DOWNLOAD, UNKNOWN, UNSET, is_known
from burnguard.guards.shell.limits import MAX_DEPTH, TooComplex
from burnguard.guards.shell.options import names
from burnguard.guards.shell.rule_matching import apply_rulebooks
from burnguard.guards.shell.walker import ScriptWalker
from burnguard.guards.shell.words import Scope
from burnguard.guards.windows import cmd, filters, members, nodes, syntax
from burnguard.guards.windows.cmdlets import CMDLETS, cloud_call
from burnguard.guards.windows.nodes import Node, literal
from burnguard.guards.windows.parameters import Argument, Bound
from burnguard.guards.windows.session import MAX_ITEMS, Session, Value, derived, marks_in, without_marks

# Off Windows these are the system's own programs, and agents mix up the two.
_ALSO_PROGRAMS = "rm rmdir ls cat cp mv tee kill ps sort diff curl wget sleep sc"
_SET_BY_POWERSHELL = "_ ? ^ $ args input error host lastexitcode matches myinvocation pid psscriptroot pscommandpath"
_DESTROYS = r"(?i)\b(?:Remove-Item|Format-Volume|Clear-Disk|rmdir|rd|ri|del|erase)\b"


def run_command_line(walker: ScriptWalker, text: str) -> None:
    walker.marks.arrive(run(walker, text, walker.new_scope(), UNKNOWN))


def run(walker: ScriptWalker, text: str, scope: Scope, stdin: str, args: Value | None = None) -> str:
    """Judge a script, and return what it prints."""
    script = _Script(Session(walker, scope))
    script.variables["input"] = stdin.splitlines()
    if path := scope.variables.get("BASH_SOURCE"):
        script.variables["psscriptroot"] = [posixpath.dirname(script.session.absolute(path))]
    script.arguments = [(arg, None) if re.fullmatch(r"-\w+", arg) else ("", [arg]) for arg in args or []]
    return script.session.finish(script.run_text(text))


class _Script:
    def __init__(self, session: Session) -> None:
        self.session, self.review, self.meter = session, session.review, session.walker.meter
        home = self.review.workspace.home
        self.variables: dict[str, Value] = {"true": ["True"], "false": ["False"], "null": [], "home": [home]}
        self.variables["profile"] = [f"{home}/Documents/PowerShell/Microsoft.PowerShell_profile.ps1"]
        self.arguments: list[Argument] = []  # Those of the script or function that runs now.
        self._tables: dict[str, dict[str, Value]] = {}  # Hash tables by their variable, for `Command @name`.
        self._functions: dict[str, nodes.Block] = {}  # A block in a variable is here too, as `$name`.
        self._aliases: dict[str, str] = {}
        self._depth = 0

    def run_text(self, text: str) -> Value:
        if text.lstrip().startswith(DOWNLOAD):
            self.review.flag("download.execute", "PowerShell")
            return [UNKNOWN]
        try:
            statements, understood = syntax.parse(text, self.meter)
        except Exception as error:
            self._note_unparsed(text)
            self.review.faults.add(COMMAND, error)
            return [UNKNOWN]
        if not understood:
            self._note_unparsed(text)
        return self._all(statements)

    def _note_unparsed(self, text: str) -> None:
        self.session.walker.unparsed.append(re.sub(_DESTROYS, "rm", text).replace("\\", "/"))

    def _all(self, statements: list[Node]) -> Value:
        output = []
        for statement in statements:
            if not self._depth:
                self.review.pipeline_start = len(self.review.calls)
            output += self.value(statement)
        return output

    def value(self, node: Node) -> Value:
        """If judging a part fails, its value is unknown and the rest is still judged."""
        if self._depth >= 2 * MAX_DEPTH:
            raise TooComplex
        self._depth += 1
        try:
            value = self._evaluate(node)
            self.meter.count_work(256 + 16 * len(value) + sum(map(len, value)))
            return value
        except Exception as error:
            self.review.faults.add(COMMAND, error)
            return [UNKNOWN]
        finally:
            self._depth -= 1

    def _evaluate(self, node: Node) -> Value:
        match node:
            case nodes.Text(parts):
                return self._text(parts)
            case nodes.Variable(name):
                return self._variable(name)
            case nodes.Group(items):
                return self._all(items)
            case nodes.Block(statements):  # Whatever is given a block may run it.
                return self._all(statements)
            case nodes.Table(entries):
                return [UNKNOWN, *(item for _, value in entries for item in self.value(value))]
            case nodes.TypeName(name, operand):
                value = self.value(operand) if operand else [UNKNOWN]
                return {"void": [], "bool": [UNKNOWN]}.get(name, value)
            case nodes.Member():
                return self._member(node)
            case nodes.Operation():
                return self._operation(node)
            case nodes.Pipeline(stages):
                return self._pipeline(stages)
            case nodes.Assignment():
                self._assign(node)
            case nodes.Control(clauses):
                return self._control(clauses)
            case nodes.Loop(variable, items, body):
                return self._for_each(variable, self.value(items), body)
            case nodes.Parameters(defaults):
                self._take_arguments(defaults)
            case nodes.Function(name, body):
                # A later command may call it, with any arguments.
                with self.review.ignoring_rule("delete.unset"), self.session.keeping_folder():
                    self._call(body, [], None)
                self._functions[name] = body
        return []

    def _text(self, parts: list[str | Node]) -> Value:
        return ["".join(part if isinstance(part, str) else " ".join(self.value(part)) for part in parts)]

    def _variable(self, name: str) -> Value:
        if name.startswith("env:"):
            return [self.session.environment(name[4:])]
        name = "_" if name == "psitem" else name.rpartition(":")[2]
        if name == "pwd":
            return [self.session.scope.cwd]
        return self.variables.get(name, [UNKNOWN if name in names(_SET_BY_POWERSHELL) else UNSET])

    def _assign(self, node: nodes.Assignment) -> None:
        target, source = node.target, nodes.unwrapped(node.value)
        while isinstance(target, nodes.TypeName) and target.operand:
            target = target.operand
        if isinstance(target, nodes.Variable) and isinstance(node.value, nodes.Block):
            value = self.value(nodes.Function(f"${target.name}", node.value)) or [f"${target.name}"]
        elif isinstance(target, nodes.Variable) and isinstance(source, nodes.Table):
            table = {literal(key) or "": self.value(value) for key, value in source.entries}
            self._tables[target.name] = table
            value = [UNKNOWN, *(item for each in table.values() for item in each)]
        else:
            value = self.value(node.value)
        if node.operator != "=":
            before = [item for item in self.value(target) if item != UNSET]
            is_text = isinstance(target, nodes.Variable) and target.name.startswith("env:")
            value = ["".join(before + value)] if is_text else before + value
        match target:
            case nodes.Variable(name) if name.startswith("env:"):
                self.session.set_environment(name[4:], " ".join(value) or UNSET)
            case nodes.Variable(name) if name != "null":
                self.variables[name.rpartition(":")[2]] = value
            case nodes.Group(targets):
                for place, each in enumerate(targets):
                    if isinstance(each, nodes.Variable):
                        self.variables[each.name] = value[place : place + 1] or derived(*value)
            case nodes.Member():
                path: list[str] = []
                while isinstance(target, nodes.Member):
                    path.insert(0, target.name)
                    target = target.target
                changed = members.with_property(self.session, self.value(target), path, value)
                if isinstance(target, nodes.Variable):
                    self.variables[target.name] = changed
                    self._tables.get(target.name, {})[path[0]] = value

    def _member(self, node: nodes.Member) -> Value:
        target, name = node.target, node.name
        if name in ("foreach", "where") and node.arguments:
            value = self.value(target)
            if name == "where":
                return filters.where(self.session, value, node.arguments)
            return self._for_each("_", value, node.arguments[0])
        arguments = None if node.arguments is None else [self.value(each) for each in node.arguments]
        if isinstance(target, nodes.TypeName) and not target.operand:
            if target.name.endswith("scriptblock") and arguments:
                return self._invoke(arguments[0])
            return members.of_type(self.session, target.name, name, arguments or [])
        if isinstance(target, nodes.Variable) and arguments is None:
            entries = {key.lower(): value for key, value in self._tables.get(target.name, {}).items()}
            if name in entries:
                return entries[name]
        return members.of_value(self.session, self.value(target), name, arguments)

    def _operation(self, node: nodes.Operation) -> Value:
        value = self.value(node.first) if node.first else []
        for operator, operand in node.rest:
            other = self.value(operand)
            if operator.endswith("match"):
                # In `^(\w+)=(.*)`, the first group is only the name of a setting.
                is_name = re.match(r"[^(=]*\([^()]*\)[\\s* ]*=", "".join(other)[:200])
                self.variables["matches"] = [
                    *derived(*value),
                    *([UNKNOWN] if is_name else derived(*value)),
                    *derived(*value),
                ]
            value = members.operate(self.session, value, operator, other)
        return value

    def _control(self, clauses: list[tuple[nodes.Group, nodes.Block]]) -> Value:
        output, is_settled = [], False
        for condition, body in clauses:
            answer = {"True": True, "False": False}.get("".join(self.value(condition)))
            with self.session.branch(is_taken=False if is_settled else answer):
                output += self.value(body)
            is_settled |= bool(answer)
        return [derived(item)[0] if marks_in(item) else item for item in output]  # It may leave out lines of a file.

    def _for_each(self, variable: str, items: Value, body: Node) -> Value:
        outer, output = self.variables.get("_", [UNKNOWN]), []
        for item in (items[:MAX_ITEMS] + items[MAX_ITEMS:][-1:]) or [UNKNOWN]:
            self.variables[variable] = [item]
            output += self.value(body)
        self.variables["_"] = outer
        return output

    def _take_arguments(self, defaults: dict[str, Node | None]) -> None:
        named: dict[str, Value] = {}
        plain, waiting = [], ""
        for option, value in self.arguments:
            if option:
                waiting = next((name for name in defaults if name.startswith(option[1:].lower())), "")
                named[waiting] = value or ["True"]
            elif waiting:
                named[waiting], waiting = value or [], ""
            else:
                plain.append(value or [])
        for name, default in defaults.items():
            given = named.get(name) or (plain.pop(0) if plain else None)
            self.variables[name] = given or (self.value(default) if default else [UNKNOWN])

    def _call(self, body: Node, arguments: list[Argument], piped: Value | None) -> Value:
        outer = self.variables, self.arguments
        self.meter.count_work(4 * len(self.variables))
        passed = [item for _, value in arguments for item in value or []]
        self.variables = self.variables | {"args": passed or [UNKNOWN], "input": piped or [], "_": piped or [UNKNOWN]}
        self.arguments = arguments
        try:
            return self.value(body)
        finally:
            self.variables, self.arguments = outer

    def _call_by_name(self, name: str, arguments: list[Argument], piped: Value | None) -> Value:
        body = self._functions.pop(name, None)  # It is taken out while it runs, so that recursion ends.
        if body is None:
            return []
        output = self._call(body, arguments, piped)
        self._functions[name] = body
        return output

    def _invoke(self, value: Value) -> Value:
        """Run text as a script, as `Invoke-Expression` does."""
        with self.session.acting_as("Invoke-Expression", value) as call:
            text = "\n".join(value)
            sources = [path for path in self.session.files_in(text) if without_marks(text) == UNKNOWN]
            for path in sources:
                call.run(["powershell", "-File", path])
            return self.run_text(without_marks(text))

    def _pipeline(self, stages: list[nodes.Stage]) -> Value:
        piped: Value | None = None
        for stage in stages:
            self.session.scope.piped = stage is not stages[-1]
            for operator, target in stage.redirections:
                if operator == "<":
                    piped = self.session.content(" ".join(self.value(target)))
            node = stage.node
            piped = self._command(node.words, piped) if isinstance(node, nodes.Command) else self.value(node)
            for operator, target in stage.redirections:
                if operator != "<":
                    is_output, path = operator[0] in ">1*", " ".join(self.value(target))
                    self.session.write(path, piped if is_output else [UNKNOWN], append=">>" in operator)
                    piped = [] if is_output else piped
        return piped or []

    def _command(self, words: list[Node], piped: Value | None) -> Value:
        if not words:
            return []
        head, *rest = words
        if isinstance(head, nodes.Block):
            return self._call(head, self._arguments(rest, piped), piped)
        program = head.name if isinstance(head, nodes.Option) else next(iter(self.value(head)), UNKNOWN)
        program = self._aliases.get(program.lower(), program)
        name = re.sub(r"^microsoft\.[\w.]+\\", "", program.lower())
        if name in self._functions:
            return self._call_by_name(name, self._arguments(rest, piped), piped)
        match name:
            case "foreach-object" | "foreach" | "%":
                return self._for_each_object(rest, piped or [])
            case "where-object" | "where" | "?" if piped is not None:
                for block in (word for word in rest if isinstance(word, nodes.Block)):
                    self._for_each("_", piped, block)
                return filters.where(self.session, piped, rest)
        arguments = self._arguments(rest, piped)
        match name:
            case "invoke-expression" | "iex":
                return self._invoke(Bound(arguments, "command//", piped).or_piped("command"))
            case "select-object" | "select":
                return self._select(Bound(arguments, "property/expandproperty first last skip/unique", piped))
            case "invoke-command" | "icm" | "start-job" | "measure-command":
                given = Bound(arguments, "scriptblock/argumentlist/", piped)
                passed: list[Argument] = [("", [item]) for item in given["argumentlist"]]
                with self.session.keeping_folder():
                    output = self._call_by_name(given.first("scriptblock"), passed, piped)
                    for block in (word for word in rest if isinstance(word, nodes.Block) and passed):
                        output += self._call(block, passed, piped)
                return derived(*output, *given["scriptblock"])
            case "set-alias" | "new-alias" | "sal":
                given = Bound(arguments, "name value/scope option/", piped)
                self._aliases[given.first("name").lower()] = given.first("value", UNKNOWN)
                return []
            case "set-variable" | "new-variable":
                given = Bound(arguments, "name value/scope option/", piped)
                self.variables[given.first("name").lower()] = given.or_piped("value")
                return []
        return self._cmdlet_or_program(program, name, arguments, piped)

    def _arguments(self, words: list[Node], piped: Value | None) -> list[Argument]:
        arguments: list[Argument] = []
        for word in words:
            match word:
                case nodes.Option(name, value):
                    arguments.append((name, self.value(value) if value else None))
                case nodes.Variable(name, True) if name in self._tables:
                    arguments += ((f"-{key}", value) for key, value in self._tables[name].items())
                case nodes.Block():
                    with self.session.keeping_folder():
                        arguments.append(("", self._call(word, [], piped)))
                case _:
                    arguments.append(("", self.value(word)))
        return arguments

    def _for_each_object(self, words: list[Node], piped: Value) -> Value:
        if blocks := [word for word in words if isinstance(word, nodes.Block)]:
            return [item for block in blocks for item in self._for_each("_", piped, block)]
        if named := [word.name for word in words if isinstance(word, nodes.Variable)]:
            return [each for item in piped[:MAX_ITEMS] for each in self._call_by_name(f"${named[0]}", [], [item])]
        member = next(filter(None, map(literal, words)), "").lower()
        return members.of_value(self.session, piped, member, [])

    def _select(self, given: Bound) -> Value:
        piped = given.piped or []
        if chosen := given["expandproperty"] or given["property"]:
            values = [item for name in chosen for item in members.of_value(self.session, piped, name.lower())]
            return values if len(chosen) == 1 else derived(*values)
        if given.has("first last skip"):
            kept = filters.where(self.session, piped, [nodes.Text(["place"])])
            return [item if not is_known(item) or not marks_in(item) else derived(item)[0] for item in kept]
        return piped

    def _cmdlet_or_program(self, program: str, name: str, arguments: list[Argument], piped: Value | None) -> Value:
        words = []
        for option, value in arguments:
            words += [f"{option}:{' '.join(value)}" if value is not None else option] if option else value or []
        if name in cmd.COMMANDS and any(re.fullmatch(r"(?i)/[sqfyd]", word) for word in words):
            return cmd.run_words(self.session, [name, *words], piped)  # The host's shell may be `cmd` after all.
        if cmdlet := CMDLETS.get(name):
            given = Bound(arguments, cmdlet.signature, piped)
            if name not in names(_ALSO_PROGRAMS) or not _is_for_program(name, given, words):
                if given.has("whatif"):
                    return []
                with self.session.acting_as(cmdlet.name, words) as call:
                    if not call.name.endswith("-process"):  # Those are put into the rulebooks' form first.
                        apply_rulebooks(call, call.name, call.args)
                    return cmdlet.run(self.session, call, given)
        if "-whatif" in map(str.lower, words):
            return [UNKNOWN]
        if same_call := cloud_call(name, words):
            return self.session.run(same_call)
        return self.session.run_program([program, *words], piped)


def _is_for_program(name: str, given: Bound, words: Value) -> bool:
    """Whether the options are those of the Unix program, as in `rm -rf`, and not those of the cmdlet."""
    if name in ("curl", "wget") and not any(re.match(r"(?i)-(?:uri|outf|useb|method|infile|body)", w) for w in words):
        return True
    return bool(given.unknown) or any(re.fullmatch(r"--.*|-[^rRf]", word) for word in words)
