"""burn's hook for OpenCode, which its plugin runs."""

import relay

relay.main("opencode", notice='{"person": "%s"}')
