"""The doors that `burn conformance` drives: each host's hook, the proxy and the Python API."""

from importlib import import_module

from burnguard import hosts
from burnguard.setup.conformance.stage import DoorClient

# Imported only when asked for, since `burn doctor` needs neither and the proxy is slow to load.
_OTHER_DOORS = {"proxy": f"{__package__}.proxy_client", "api": f"{__package__}.api_client"}
DOORS = (*hosts.HOSTS, *_OTHER_DOORS)


def load(name: str) -> type[DoorClient]:
    """The class that stands in for the door's client."""
    module = import_module(_OTHER_DOORS[name]) if name in _OTHER_DOORS else hosts.load(name, "samples")
    client: type[DoorClient] = module.Client
    return client
