"""burn's hook for Claude Code."""

import relay

relay.main("claude", notice='{"systemMessage": "%s"}')
