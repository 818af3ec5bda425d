"""One stand-in for each door's client, as the class `Client` of the module with the door's name."""

from importlib import import_module

from burnguard.hosts import HOSTS
from burnguard.reports.conformance.stage import Door

DOORS = (*HOSTS, "proxy", "api")


def load(name: str) -> type[Door]:
    client: type[Door] = import_module(f"{__name__}.{name}").Client
    return client
