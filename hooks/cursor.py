"""burn's hook for Cursor."""

import relay

relay.main("cursor", silence="{}")
