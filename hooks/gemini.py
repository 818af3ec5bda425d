"""burn's hook for Gemini CLI. It has no fail-closed switch, but exit 2 with nothing on stdout blocks."""

import sys

import relay

if "closed" in sys.argv:
    relay.main("gemini", failure=2)
relay.main("gemini", notice='{"systemMessage": "%s"}')
