"""burn's hook for Windsurf, where only exit code 2 blocks."""

import sys

import relay

relay.main("windsurf", failure=2 if "closed" in sys.argv else 1)
