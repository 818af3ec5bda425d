"""What burn's plugin relays from Kilo CLI."""

from burnguard.hosts.opencode import samples as opencode


class Client(opencode.Client):
    HOST = "kilo"
