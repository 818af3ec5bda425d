"""burn's hook for Pi."""

import relay

relay.main("pi")
