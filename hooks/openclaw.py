"""burn's hook for OpenClaw."""

import relay

relay.main("openclaw")
