"""burn's hook for Kilo CLI, which its plugin runs."""

import relay

relay.main("kilo", notice='{"person": "%s"}')
