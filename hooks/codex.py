"""burn's hook for Codex."""

import relay

relay.main("codex", notice='{"systemMessage": "%s"}')
