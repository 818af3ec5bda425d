"""burn's hook for Cline CLI."""

import relay

relay.main("cline")
