"""The policy's `guards` section as the rules use it: merged with its presets and with burn's defaults."""

from functools import cached_property, lru_cache

from msgspec.structs import astuple, replace

from burnguard.guards import presets
from burnguard.guards.globs import Globs
from burnguard.guards.rules import RULES, GuardRule, is_disabled
from burnguard.policy import Policy
from burnguard.policy.guards import AstRules, Guards


def anything_enforced(policy: Policy) -> bool:
    """Whether the guards, the thresholds or a budget are enforced. If so, self-protection is enforced too."""
    return "enforce" in (policy.mode, policy.guards.mode) or any(astuple(policy.budget)) or bool(policy.system)


class GuardSettings:
    def __init__(self, guards: Guards) -> None:
        self.guards = guards
        chosen = guards.preset if isinstance(guards.preset, tuple) else (guards.preset,)
        self._strict = "strict" in chosen
        self._presets = [each for name, each in presets.PRESETS.items() if self._strict or name in chosen]
        self.lock_manifests = self._strict if guards.lock_manifests is None else guards.lock_manifests

    @cached_property
    def files(self) -> Globs:
        defaults = "" if self.guards.override else presets.SETTINGS + presets.LOCKFILES
        return self._globs(" ".join([defaults, *(each.files for each in self._presets)]), self.guards.protected_files)

    @cached_property
    def written_files(self) -> Globs:
        """Those that the policy itself names."""
        return self._globs("", self.guards.protected_files)

    def is_compared(self, path: str) -> bool:
        """Whether the shield would look at what changes in this file."""
        return bool(self.manifests.match(path)) or self.files.match(path) in presets.SETTINGS.split()

    @cached_property
    def directories(self) -> Globs:
        return self._globs(" ".join(each.directories for each in self._presets), self.guards.protected_directories)

    @cached_property
    def manifests(self) -> Globs:
        return self._globs("" if self.guards.override else presets.MANIFESTS, ())

    @cached_property
    def unprotected(self) -> Globs:
        return Globs(self.guards.unprotect)

    @cached_property
    def ast_rules(self) -> AstRules:
        rules = self.guards.ast_rules
        added = ("go_forbid_panic", "require_error_boundary") if self._strict else ()
        return replace(rules, **{name: True for name in added if getattr(rules, name) is None})

    @cached_property
    def written_rules(self) -> set[str]:
        """The source rules that the policy itself switches on. They deny, as all that somebody wrote does."""
        rules = self.guards.ast_rules
        return {f"source.{key}" for key, on in zip(rules.__struct_encode_fields__, astuple(rules), strict=True) if on}

    @cached_property
    def active(self) -> dict[str, GuardRule]:
        """The built-in rules that are on and can stop an action."""
        stop_nothing = {"rulebook.unreadable"}
        if not self.guards.forbidden_bash_patterns:
            stop_nothing.add("shell.pattern")
        return {name: rule for name, rule in RULES.items() if self.is_on(name) and name not in stop_nothing}

    def is_on(self, rule: str) -> bool:
        if rule in presets.PRESET_ONLY and not any(rule in each.rules.split() for each in self._presets):
            return False
        return not is_disabled(rule, self.guards.disabled_rules)

    def _globs(self, built_in: str, added: tuple[str, ...]) -> Globs:
        return Globs(name for name in (*built_in.split(), *added) if name not in self.guards.unprotect)


_settings_by_value = lru_cache(maxsize=32)(GuardSettings)
_latest = [(Guards(), GuardSettings(Guards()))]


def settings_for(guards: Guards) -> GuardSettings:
    """Nearly every call is about the same object as the last, and hashing all of its rules takes long."""
    known, settings = _latest[0]
    if known is not guards:
        _latest[0] = guards, (settings := _settings_by_value(guards))
    return settings
