"""Its transcripts are another host's, in a folder of its own, as those of a fork are."""

from burnguard.hosts.claude.history import *  # noqa: F403
