"""The limits on what this process may use."""

import sys

if sys.platform == "win32":

    def limit_memory(size: int) -> None:
        from burnguard.platforms.windows.job import limit_own_memory

        limit_own_memory(size)

    def allow_many_descriptors() -> None:
        """Sockets have no such limit here."""

else:
    import resource
    from contextlib import suppress

    _DESCRIPTOR_LIMITS = (65_536, 10_240)  # Older releases of macOS allow only the second.

    def limit_memory(size: int) -> None:
        """Past that many bytes, allocations fail. A crash from that leaves no core file."""
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_DATA, (size, size))

    def allow_many_descriptors() -> None:
        """Each of a proxy's streams takes two, and macOS gives a process only 256 until it asks for more."""
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        for wanted in (*_DESCRIPTOR_LIMITS, hard):
            if not 0 <= soft < wanted:
                return
            with suppress(ValueError, OSError):  # It is more than the system allows.
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
                return
