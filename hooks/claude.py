"""burn's hook for Claude Code."""

import relay

relay.main("claude", notice='{"systemMessage": "%s"}', plugin=("CLAUDE_PLUGIN_ROOT", "CLAUDE_PLUGIN_DATA"))
