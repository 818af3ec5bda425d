"""Keep a host from handing a job to its background server, where the job's allowance would not hold."""

from burnguard import hosts
from burnguard.platforms import program_name
from burnguard.setup import versions


def with_own_server(words: tuple[str, ...]) -> tuple[str, ...]:
    program, *arguments = words
    given = {argument.partition("=")[0] for argument in arguments}
    for host in hosts.manifests():
        server = host.shared_server if program_name(program) in host.programs else None
        if server and given.isdisjoint(server.options) and versions.major(versions.ask(program)) >= server.since_major:
            return program, server.options[0], *arguments
    return words
