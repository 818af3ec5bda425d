"""The `guards` section of the policy."""

from typing import Literal

from burnguard.policy.actions import ActionRule
from burnguard.policy.section import Section

PYTHON_CALLS = ("eval", "exec")  # What pythonForbiddenCalls stands for unless it is a list.
Preset = Literal["security-hard", "frontend", "python", "strict"]


class AstRules(Section, frozen=True):
    """None leaves a rule as the defaults and the preset have it."""

    no_direct_eval: bool | None = None
    no_new_function: bool | None = None
    python_forbidden_calls: tuple[str, ...] | bool | None = None
    rust_forbid_unsafe: bool | None = None
    go_forbid_panic: bool | None = None
    swift_forbid_force_try: bool | None = None
    kotlin_forbid_bang_bang: bool | None = None
    cpp_forbid_unsafe_c: bool | None = None
    java_forbid_runtime_exec: bool | None = None
    dart_forbid_mirrors: bool | None = None
    require_error_boundary: bool | None = None


class InjectionPattern(Section, frozen=True):
    id: str
    weight: float
    pattern: str


class Guards(Section, frozen=True):
    mode: Literal["enforce", "shadow", "off"] = "enforce"
    preset: Preset | tuple[Preset, ...] | None = None  # A team's preset joins the user's.
    undo: bool = True
    remember_approvals: bool = True
    rulebooks: tuple[str, ...] = ()
    protected_files: tuple[str, ...] = ()
    protected_directories: tuple[str, ...] = ()
    unprotect: tuple[str, ...] = ()
    override: bool = False
    lock_manifests: bool | None = None
    forbidden_bash_patterns: tuple[str, ...] = ()
    disabled_rules: tuple[str, ...] = ()
    ast_rules: AstRules = AstRules()
    injection_mode: Literal["scan", "off"] = "scan"
    injection_patterns: tuple[InjectionPattern, ...] = ()
    actions: tuple[ActionRule, ...] = ()
