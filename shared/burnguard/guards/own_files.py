"""Self-protection's files: burn's state, policies, and what tells each host to call burn."""

import os
import time
from collections.abc import Iterator
from functools import lru_cache

from burnguard.guards.unseen import EVERYTHING
from burnguard.guards.workspace import Workspace, within

_CLAUDE = "settings.json settings.local.json hooks plugins"
_CODEX = "hooks.json config.toml requirements.toml managed_config.toml hooks plugins"
_OPENCODE = "opencode.json opencode.jsonc config.json plugin plugins"

# A host's folder, in a home or a project: the variable that moves it, and the entries in it that bear on hooks.
FOLDERS = {
    ".claude": ("CLAUDE_CONFIG_DIR", _CLAUDE),
    ".codex": ("CODEX_HOME", _CODEX),
    ".cursor": ("CURSOR_CONFIG_DIR", "hooks.json hooks plugins"),
    ".gemini": ("", "settings.json trustedfolders.json trusted_hooks.json hooks extensions"),
    ".opencode": ("OPENCODE_CONFIG_DIR", _OPENCODE),
    ".config/opencode": ("", _OPENCODE),
    ".copilot": ("COPILOT_HOME", "config.json settings.json hooks installed-plugins plugins"),
    ".github/hooks": ("", "*"),
    ".github/copilot": ("", "settings.json settings.local.json"),
    ".codeium": ("", "hooks.json"),
    ".codeium/windsurf": ("", "hooks.json"),
    ".windsurf": ("", "hooks.json"),
    ".devin": ("", "hooks.json hooks.v1.json config.json config.local.json"),
    ".hermes": ("HERMES_HOME", "config.yaml shell-hooks-allowlist.json hooks agent-hooks plugins"),
    ".openclaw": ("OPENCLAW_STATE_DIR", "openclaw.json hooks extensions plugins"),
}
_BY_FIRST_NAME = {
    first: [folder for folder in FOLDERS if folder.partition("/")[0] == first]
    for first in (folder.partition("/")[0] for folder in FOLDERS)
}
_FIRST_NAMES = " ".join(_BY_FIRST_NAME)
_TICK_SECONDS = 2
# Variables that name the parent of one of those folders, and the folder's name there.
_PARENTS = {
    ".gemini": ("GEMINI_CLI_HOME", ".gemini"),
    ".config/opencode": ("XDG_CONFIG_HOME", "opencode"),
    ".copilot": ("XDG_CONFIG_HOME", ".copilot"),
    ".openclaw": ("OPENCLAW_HOME", ".openclaw"),
}
# Variables that name a file or folder to be protected whole.
_WHOLE = (
    "CLAUDE_PLUGIN_ROOT",
    "OPENCODE_CONFIG",
    "OPENCLAW_CONFIG_PATH",
    "GEMINI_CLI_SYSTEM_SETTINGS_PATH",
    "GEMINI_CLI_SYSTEM_DEFAULTS_PATH",
)
_MOVED = (
    *((folder, variable, ".") for folder, (variable, _) in FOLDERS.items() if variable),
    *((folder, variable, name) for folder, (variable, name) in _PARENTS.items()),
)
VARIABLES = frozenset({"BURN_HOME", *_WHOLE, *(variable for _, variable, _ in _MOVED)})
NAMES = ("burn-policy.json", "opencode.json", "opencode.jsonc", ".claude.json")
SYSTEM = (
    *(f"/etc/{name}" for name in ("claude-code", "codex", "cursor", "gemini-cli", "opencode", "windsurf", "devin")),
    *(f"/library/application support/{name}" for name in ("claudecode", "cursor", "geminicli", "opencode", "windsurf")),
    *(f"/c:/programdata/{name}" for name in ("claudecode", "cursor", "gemini-cli", "opencode", "windsurf")),
    "/etc/github-copilot",
)
STATE = "burn's state directory"


def setting(workspace: Workspace, path: str, *, tree: bool = False) -> str | None:
    """The protected name that a change to this path touches. With `tree`, all that lies below the path changes."""
    lowered = path.lower().rstrip("/")
    as_folder = lowered + "/"
    for own, name in _places(workspace):
        own_folder = own.lower().rstrip("/") + "/"
        if as_folder.startswith(own_folder) or (tree and own_folder.startswith(as_folder) and os.path.lexists(own)):
            return name
    if workspace.is_scratch(path):
        return None
    if (name := lowered.rpartition("/")[2]) in NAMES:
        return name
    if "/site-packages/burnguard/" in as_folder:
        return "burn's installed code"
    for folder, (_, entries) in FOLDERS.items() if "/." in lowered else ():
        if f"/{folder}/" in as_folder:
            # The last one, since a worktree may itself lie in .claude/worktrees.
            entry = as_folder.rpartition(f"/{folder}/")[2].partition("/")[0]
            if entries == "*" or (tree and entry in ("", "*", EVERYTHING)):
                return folder
            if entry in entries.split():
                return f"{folder}/{entry}"
    public = lowered.removeprefix("/private")
    return next((folder for folder in SYSTEM if within(public, folder)), None) if public.startswith(SYSTEM) else None


def is_host_folder(path: str) -> bool:
    return path.endswith(tuple(f"/{folder}" for folder in FOLDERS))


def holds_key(workspace: Workspace, path: str, *, tree: bool) -> bool:
    if not within(path.lower(), workspace.state.lower()):
        return False
    name = path[len(workspace.state) + 1 :].lower()
    return (tree and not name) or ("key" in name and not name.endswith(".pub"))


def _places(workspace: Workspace) -> list[tuple[str, str]]:
    if workspace.own_places is None:
        workspace.own_places = list(_find_places(workspace))
    return workspace.own_places


def _find_places(workspace: Workspace) -> Iterator[tuple[str, str]]:
    """Where the settings really are: a variable may move them, or a link lead into a dotfiles folder."""
    env = workspace.context.env
    yield workspace.state, STATE
    yield workspace.real(f"{workspace.state}/{NAMES[0]}"), NAMES[0]
    for variable in _WHOLE:
        if env.get(variable):
            yield workspace.real(workspace.named(env[variable])), f"${variable}"
    bases = []
    for top in (workspace.home, *workspace.checkouts[:1]):
        there = _entries(top, _FIRST_NAMES)
        bases += [(folder, f"{top}/{folder}") for first in there for folder in _BY_FIRST_NAME[first]]
    bases += [(folder, workspace.named(f"{env[name]}/{below}")) for folder, name, below in _MOVED if env.get(name)]
    for folder, base in bases:
        base, entries = workspace.real(base), FOLDERS[folder][1]
        if entries == "*":
            yield base, folder
            continue
        links = _entries(base, entries)
        for entry in entries.split():
            yield workspace.real(f"{base}/{entry}") if links.get(entry) else f"{base}/{entry}", f"{folder}/{entry}"


def _entries(folder: str, names: str) -> dict[str, bool]:
    """Those of the names that a folder has, and whether each is a link. Neither changes unless the folder does."""
    try:
        found = os.stat(folder)
    except OSError:
        return {}
    # A second change within the same tick of the file system's clock would leave the same stamp.
    settled = os.name == "posix" and time.time() - found.st_ctime > _TICK_SECONDS
    return (_look if settled else _look.__wrapped__)(folder, names, (found.st_dev, found.st_ino, found.st_ctime_ns))


@lru_cache(maxsize=256)
def _look(folder: str, names: str, stamp: object) -> dict[str, bool]:
    there = (name for name in names.split() if os.access(f"{folder}/{name}", os.F_OK, follow_symlinks=False))
    return {name: os.path.islink(f"{folder}/{name}") for name in there}
