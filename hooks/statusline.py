"""burn's status line. Its argument names the host, and is by default the first one that has a status line."""

import relay

relay.main("statusline", notice="%s\n", failure=0)
