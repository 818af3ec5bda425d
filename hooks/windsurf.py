"""burn's hook for Windsurf."""

import relay

relay.main("windsurf")
