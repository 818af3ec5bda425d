"""burn's hook for Qwen Code. It has no fail-closed switch, but exit 2 blocks."""

import sys

import relay

if "closed" in sys.argv:
    relay.main("qwen", failure=2)
relay.main("qwen", notice='{"systemMessage": "%s"}')
