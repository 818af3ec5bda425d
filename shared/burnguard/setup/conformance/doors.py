"""One stand-in for each door's client, as the class `Client` of the module with the door's name."""

from importlib import import_module

from burnguard.hosts import HOSTS
from burnguard.setup.conformance.stage import Door

DOORS = (*HOSTS, "proxy", "api")


def load(name: str) -> type[Door]:
    module = f"burnguard.hosts.{name}.samples" if name in HOSTS else f"{__package__}.{name}_client"
    client: type[Door] = import_module(module).Client
    return client
