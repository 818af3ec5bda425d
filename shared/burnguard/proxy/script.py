"""Install burn's addons in a mitmproxy master, with the options that they need. `mitmdump -s` can load this file.

Parts of this file rely on mitmproxy's internals. tests/proxy/test_mitmproxy.py checks each such assumption.
"""

import asyncio
import gc
import logging
import os
from contextlib import ExitStack, suppress
from typing import Any

from mitmproxy import connection, ctx

from burnguard.breaker.standing import limits_in_force
from burnguard.errors import BurnError
from burnguard.gateway import Gateway
from burnguard.gateway.readiness import require_ready
from burnguard.gateway.upkeep import tidy
from burnguard.guards.project import checkout
from burnguard.notices import Notices
from burnguard.platforms import resources
from burnguard.proxy import dispatch, exposure
from burnguard.proxy.addon import Burn
from burnguard.proxy.internals import patch_mitmproxy, speed_up_connection
from burnguard.proxy.shutdown import GracefulShutdown
from burnguard.store import error_log, proxies
from burnguard.text import plain
from burnguard.usage.price_table import table

_REQUIRED_OPTIONS = {
    "connection_strategy": "lazy",  # Otherwise an upstream that is down gets no answer, not even a refusal.
    "keep_host_header": True,  # The addon decides which Host header the upstream gets.
    "tcp_timeout": 7 * 24 * 3600,  # A slow call that does not stream sends nothing until it is done.
    "stream_large_bodies": None,  # mitmproxy drops our refusal of a request whose body it streams.
    "store_streamed_bodies": False,
    "body_size_limit": None,  # A limit would cut long responses.
}
# mitmdump prints each URL, and one of the Gemini API may hold a key.
_QUIET_OPTIONS = {"flow_detail": 0, "termlog_verbosity": "warn"}
_TIDY_SECONDS = 3600


def load(loader: object) -> None:
    try:
        install()
    except BurnError as error:
        logging.error(f"burn: {plain(str(error))}")  # At start-up, this makes mitmdump exit with 1.


def install(*, banner: bool = True, **settings: object) -> None:
    """Add the addons to the master, not to the script: mitmproxy drops a script's addons when its file changes."""
    master, options = ctx.master, ctx.options
    if master.addons.get("burn"):
        return
    gateway, notices = Gateway(), Notices()
    error_log.watch_logger(gateway.home, "mitmproxy", "the proxy")
    root = checkout(os.getcwd())
    addon, listener = Burn(gateway, notices, root), Listener(gateway, notices, root, banner)
    master.addons.add(addon, GracefulShutdown(addon, notices), listener)
    quiet = {name: value for name, value in _QUIET_OPTIONS.items() if name in options and not options.has_changed(name)}
    options.update(**_REQUIRED_OPTIONS, **quiet, **settings)
    if len(quiet) == len(_QUIET_OPTIONS):  # mitmdump would prepare each connection's log lines, and then drop them.
        logging.getLogger().setLevel(logging.WARNING)
    options.update(burn_token=options.burn_token or os.environ.get(exposure.TOKEN_VARIABLE, ""))
    patch_mitmproxy()
    dispatch.speed_up(master.addons)
    resources.allow_many_descriptors()
    listener.confine()
    require_ready(gateway)


class Listener:
    """Keeps the proxy on loopback, announces it, and does the housekeeping."""

    def __init__(self, gateway: Gateway, notices: Notices, root: str = "", banner: bool = True) -> None:
        self._gateway, self._notices, self._root = gateway, notices, root
        self._shows_banner, self._ports = banner, ExitStack()
        self._allowed_modes: list[str] = []
        self._tasks: list[asyncio.Task[Any]] = []

    def confine(self) -> None:
        """Check the options, and move to loopback any listener for which the user named no address."""
        options = ctx.options
        if not (0 < len(options.burn_host) <= 64 and options.burn_host.isprintable()):
            raise BurnError("the name for the coverage table must have 1 to 64 printable characters")
        self._allowed_modes = [
            exposure.confine(
                mode,
                options.listen_host,
                options.listen_port,
                remote=options.burn_allow_remote,
                token=options.burn_token,
            )
            for mode in options.mode
        ]
        if self._allowed_modes != options.mode:
            # mitmdump started to bind every interface before it loaded the script. It makes changes to its listeners
            # one at a time, so this one replaces that listener as soon as it is up.
            options.update(mode=self._allowed_modes)
            self._tasks.append(asyncio.create_task(ctx.master.addons.get("proxyserver").setup_servers()))

    def client_connected(self, client: connection.Client) -> None:
        on_every_interface = client.proxy_mode.full_spec not in self._allowed_modes
        if not self._allowed_modes or (on_every_interface and not exposure.is_loopback(client.peername[0])):
            client.error = "burn is not listening here"
        speed_up_connection(client)

    async def running(self) -> None:
        await asyncio.gather(*self._tasks)
        servers = list(ctx.master.addons.get("proxyserver").servers)
        if self._allowed_modes and all(server.is_running for server in servers):
            for server in servers:
                with suppress(BurnError, OSError):  # Another proxy may have the same port on another address.
                    self._ports.enter_context(proxies.listening(self._gateway.home, server.listen_addrs[0][1]))
            if self._shows_banner:
                self._notices.say(self._banner(servers))
            self._tasks = [asyncio.create_task(self._run_housekeeping())]

    def done(self) -> None:
        for task in self._tasks:
            task.cancel()
        self._ports.close()

    def _banner(self, servers: list[Any]) -> str:
        user, warning = self._gateway.user_policy()
        team = self._gateway.team(self._root, user)
        policy = team.policy
        lines = []
        for server in servers:
            host, port, *_ = server.listen_addrs[0]
            address = exposure.host_and_port("http", host, port)
            lines.append(f"burn is listening on http://{address}, in front of {plain(server.mode.data)}")
        if ctx.options.burn_token:
            lines.append("Clients must send the token.")
        if team.file and (team.policy != user or not team.errors):
            lines.append(f"This project's policy applies too: {plain(team.file)}")
        lines += [f"burn: {plain(problem)}" for problem in (warning, *team.problems) if problem]
        shadow = "shadow (thresholds refuse nothing until `burn enforce`; budgets do)"
        lines.append(f"Mode: {shadow if policy.mode == 'shadow' else policy.mode}")
        lines += ["Limits:", *(f"  {line}" for line in limits_in_force(policy))]
        return "\n".join(lines)

    async def _run_housekeeping(self) -> None:
        with error_log.contained(self._gateway.home, "the proxy"):
            await asyncio.to_thread(table)  # The first call with a price would otherwise wait for it.
        # What is loaded by now stays for good, so the collector need not look through it between requests.
        gc.freeze()
        while True:
            with error_log.contained(self._gateway.home, "upkeep"):
                await asyncio.to_thread(tidy, self._gateway)
            await asyncio.sleep(_TIDY_SECONDS)
