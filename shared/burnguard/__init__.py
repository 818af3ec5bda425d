"""burn: a local circuit breaker for coding agents."""

TYPE_CHECKING = False  # Importing `typing` for this would slow every command.
if TYPE_CHECKING:
    from burnguard.sdk import Authorization, BurnStop, CallLease, Guard, ModelUsageReport, SpawnLease

__all__ = ["Authorization", "BurnStop", "CallLease", "Guard", "ModelUsageReport", "SpawnLease"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'burnguard' has no attribute {name!r}")
    from burnguard import sdk

    return getattr(sdk, name)
