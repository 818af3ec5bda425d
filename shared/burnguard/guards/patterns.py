"""Users' patterns. The policy compiles them too, to report a bad one early, so the code lives there."""

from burnguard.policy.patterns import Pattern, compile_pattern

__all__ = ["Pattern", "compile_pattern"]
