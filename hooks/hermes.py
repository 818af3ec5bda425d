"""burn's hook for Hermes Agent."""

import relay

relay.main("hermes")
