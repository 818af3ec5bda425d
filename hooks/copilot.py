"""burn's hook for Copilot CLI, where any exit code but 0 blocks."""

import sys

import relay

relay.main("copilot", notice='{"type": "progress", "message": "%s"}', failure=2 if "closed" in sys.argv else 0)
