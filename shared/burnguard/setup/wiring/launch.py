"""What one hook runs, and what it says if burn is not there. `scripts` writes that in each shell's language."""

from typing import NamedTuple

from burnguard import hook_scripts
from burnguard.hook.contract import Answer, load_host
from burnguard.hook_scripts import IN_PROJECT, IN_SYSTEM
from burnguard.setup.wiring.contract import Scope

_NOT_INSTALLED = "This project uses burn, which is not installed. Its README says how to install it."


class Launch(NamedTuple):
    """A hook checks first that burn is there: on a missing script Python exits 2, which is a denial."""

    host: str
    argv: list[str]  # Python, its options and the entry script. A project's hook has none, and looks for `burn`.
    args: tuple[str, ...] = ()
    if_missing: str = ""  # What to print when burn is not there.
    refuses_if_missing: bool = False  # It is then printed as an error, with exit code 2.
    if_failed: str = ""  # A reply for any exit code but 0, for a host that takes no notice of exit codes.
    reads_payload: bool = False  # Even when burn is not there: a host may complain of a pipe that was closed early.


def launch(name: str, event: str, scope: Scope, *args: str) -> Launch:
    host = load_host(name)

    def shown(notice: str) -> str:
        return host.reply(event, Answer(person=notice)).stdout.decode()

    if scope.project:  # A teammate who has no burn is told at the start, and never blocked.
        return Launch(name, [], args, shown(_NOT_INSTALLED if event == host.EVENTS[0] else ""), reads_payload=True)
    if scope.system:  # By this argument, burn can tell this hook from a user's that delivers the same event.
        args = (*(args or (event,)), IN_SYSTEM)
    argv, fix = hook_scripts.argv(name), f"To repair it: {scope.init_line(name)}"
    if event not in host.GATES:
        return Launch(name, argv, args, shown(""))
    if scope.closed:
        return Launch(name, argv, args, f"burn has moved, and failureMode is closed. {fix}", refuses_if_missing=True)
    return Launch(name, argv, args, shown(f"burn has moved, so nothing is checked. {fix}"))


def launch_with_arguments(name: str, event: str, scope: Scope, *more: str) -> Launch:
    """For a host with no call ids or no fail-closed switch. The arguments name the event and say how it is wired."""
    closed = scope.closed and event in load_host(name).GATES
    return launch(name, event, scope, event, *more, *[IN_PROJECT] * scope.project, *["closed"] * closed)
