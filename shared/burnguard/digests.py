"""The hash functions of decisions and reports.

`hashlib` loads OpenSSL, which takes a twenty-fifth of `burn status`. So these come straight from the modules that it
falls back on, as they do in the standard library's `random`.
"""

from typing import TYPE_CHECKING

__all__ = ["blake2b", "sha256"]

if TYPE_CHECKING:
    from hashlib import blake2b, sha256
else:
    try:
        from _blake2 import blake2b
        from _sha2 import sha256
    except ImportError:
        from hashlib import blake2b, sha256
