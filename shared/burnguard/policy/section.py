from msgspec import Struct

Keys = tuple[str, ...]  # Those that lead to a value.


class Section(Struct, frozen=True, rename="camel"):
    """One object of the policy file. `policy.checking` rejects unknown keys, and suggests the closest one."""
