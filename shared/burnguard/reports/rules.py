"""The guards' rules that are in force under a policy."""

from burnguard.guards import rulebooks, secrets, source
from burnguard.guards.injection.detectors import DETECTORS
from burnguard.guards.settings import anything_enforced, settings_for
from burnguard.guards.source.rules import RULES as SOURCE_RULES
from burnguard.guards.source.rules import active
from burnguard.policy import Policy
from burnguard.policy.section import Section


class ListedRule(Section, frozen=True):
    id: str
    answer: str
    stops: str


class RuleListing(Section, frozen=True):
    mode: str
    rules: list[ListedRule]
    protected_files: tuple[str, ...]
    protected_directories: tuple[str, ...]
    manifests: tuple[str, ...]
    lock_manifests: bool
    secret_files: tuple[str, ...]
    unprotect: tuple[str, ...]
    forbidden_bash_patterns: tuple[str, ...]
    disabled_rules: tuple[str, ...]


def compiled_rules(policy: Policy, state: str) -> RuleListing:
    guards = policy.guards
    rules = settings_for(guards)
    listed = [ListedRule(name, rule.answer, rule.stops) for name, rule in rules.active.items()]
    chosen = [rulebooks.load(name, state) for name in dict.fromkeys(guards.rulebooks)]
    for book in (*rulebooks.defaults().values(), *chosen):
        listed += [ListedRule(rule.id, rule.answer, rule.reason) for rule in book.rules]
    for name in active(rules.ast_rules):
        id = source.RULE_IDS[name]
        listed.append(ListedRule(id, "deny" if id in rules.written_rules else "ask", SOURCE_RULES[name].what))
    if guards.injection_mode == "scan":
        listed += [ListedRule(name, "warn", what) for name, what in DETECTORS.items()]
    if guards.mode == "off":
        listed = [each for each in listed if each.id.startswith("self.") and anything_enforced(policy)]
    return RuleListing(
        guards.mode,
        [each for each in listed if rules.is_on(each.id)],
        rules.files.patterns,
        rules.directories.patterns,
        rules.manifests.patterns,
        rules.lock_manifests,
        secrets.FILES.patterns,
        guards.unprotect,
        guards.forbidden_bash_patterns,
        guards.disabled_rules,
    )
