from msgspec import Struct


class Section(Struct, frozen=True, rename="camel"):
    """One object of the policy file. `policy.parse` rejects unknown keys, and suggests the closest one."""
