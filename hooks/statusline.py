"""burn's status line for Claude Code."""

import relay

relay.main("statusline", notice="%s\n", failure=0)
