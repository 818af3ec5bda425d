"""Commands that run in a container or on another machine.

The files there are not the user's, so only the rulebooks' rules on commands and on variables apply.
"""

import re

from msgspec.structs import replace

from burnguard.guards.placeholders import UNKNOWN
from burnguard.guards.review import Review
from burnguard.guards.rules import RULES
from burnguard.guards.shell.options import Options, names
from burnguard.guards.shell.rule_matching import apply_rulebooks
from burnguard.guards.shell.walker import ASSIGNMENT, ProgramCall, unknown_program

_BEFORE_VERB = (
    "-f -p -H -c --file --project-name --project-directory --env-file --profile --context --host --config --progress"
)
_AFTER_VERB = (
    "-e -u -w -v -p -h -l -m --env --env-file --user --workdir --volume --publish --name --network --net --entrypoint "
    "--mount --platform --index --link --label --hostname --add-host --memory --cpus --pull --volumes-from --gpus"
)
_KUBECTL_VALUED = "-o -f -n -l --output --filename --namespace --selector --context --kubeconfig --field-selector"
_MANIFEST_KIND = r"""(?m)^(?:kind: *|\{? {0,4}"kind": *)["']?(\w+)"""
_SSH_VALUED = "-b -c -D -E -e -F -I -i -J -L -l -m -O -o -p -Q -R -S -W -w"


def run(call: ProgramCall) -> str:
    if "prune" in call.args and call.is_told_yes:
        apply_rulebooks(call, call.name, [*call.args, "--force"])
    words, variables = _command_of(call)
    if not words:
        return _cluster_resources(call) if call.name in ("kubectl", "oc") else unknown_program(call)
    outer = call.review
    review = Review(replace(outer.workspace.context, cwd="/", env={}), outer.settings)
    review.faults, review.chosen_rules = outer.faults, outer.chosen_rules
    review.runs_in = "machine" if call.name == "ssh" else "container"
    walker = call.walker.nested(review)
    scope = walker.new_scope()
    scope.variables.update(variables)
    output = walker.run_words(words, scope, call.stdin)
    for ruling in review.rulings.values():
        if ruling.rule not in RULES and not ruling.rule.startswith("source."):
            outer.add(replace(ruling, command="", targets=()))
    # Paths in the output are not this machine's, so only its marks are kept.
    return UNKNOWN + "".join(walker.marks.found_in(output))


def _cluster_resources(call: ProgramCall) -> str:
    """Follow the kind of a resource from the command that lists it to the one that deletes it."""
    options = Options(call.args, _KUBECTL_VALUED)
    verb, kinds, *_ = *options.operands, "", ""
    if verb == "delete" and "-" in options.values("-f --filename"):
        for kind in dict.fromkeys(re.findall(_MANIFEST_KIND, call.stdin)[:64]):
            apply_rulebooks(call, call.name, ["delete", kind.lower(), *call.args[call.args.index(verb) + 1 :]])
    form = "".join(options.values("-o --output")[-1:]).lstrip("=")
    listed = [kind.partition("/")[0] for kind in kinds.lower().split(",")[:16]] if verb == "get" else []
    if listed and form == "name":
        return "".join(f"{kind}/{UNKNOWN}\n" for kind in listed)
    if listed and form in ("yaml", "json"):
        return UNKNOWN + "".join(f"\nkind: {kind}" for kind in listed)
    return unknown_program(call)


def _command_of(call: ProgramCall) -> tuple[list[str], dict[str, str]]:
    """The words that the program runs elsewhere, and the variables that it sets for them."""
    if call.name == "ssh":
        after_host = Options(call.args, _SSH_VALUED, leading=True).operands[1:]
        words = Options(after_host, _SSH_VALUED, leading=True).operands
        return ["sh", "-c", " ".join(words)] if words else ["sh"], {}
    if call.name in ("kubectl", "oc"):
        options = Options(call.args)
        return options.after_dashes if {"exec", "run"} & set(options.operands[:8]) else [], {}
    if call.name in ("fly", "flyctl"):
        lines = Options(call.args, "-C --command").values("-C --command")
        return ["sh", "-c", lines[0]] if lines else [], {}
    if call.name == "heroku":
        options = Options(call.args, "-a -r -e -s --app --remote --env --size")
        is_run = options.operands[:1] in (["run"], ["run:detached"])
        return ["sh", "-c", " ".join(options.operands[1:])] if is_run else [], {}
    return _in_container(call)


def _in_container(call: ProgramCall) -> tuple[list[str], dict[str, str]]:
    words = Options(call.args, _BEFORE_VERB, leading=True).operands
    if words[:1] in (["compose"], ["container"]):
        words = Options(words[1:], _BEFORE_VERB, leading=True).operands
    if call.name in ("sail", "ddev", "lando") and words[:1] != ["down"]:
        return words[words[:1] == ["exec"] :], {}
    if not words or words[0] not in names("exec run"):
        return [], {}
    options = Options(words[1:], _AFTER_VERB, leading=True)
    assigned = (each.partition("=") for each in options.values("-e --env") if ASSIGNMENT.match(each))
    command = [*filter(None, options.values("--entrypoint")), *options.operands[1:]]
    return command, {name: value for name, _, value in assigned}
