"""A rule's conditions, as tests on a reading.

Where a name can be spelled in several ways, an `allow` rule matches only the exact one, and other rules match all.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from fnmatch import translate
from functools import lru_cache, partial
from typing import Any
from urllib.parse import unquote

from burnguard.guards.globs import folded
from burnguard.guards.paths import is_absolute
from burnguard.guards.readings import Reading, chain_id, url_readings
from burnguard.guards.workspace import within
from burnguard.policy.actions import ActionRule, each

Test = Callable[[Any, Reading], object]
Condition = tuple[str, Test]  # The field that it reads, and whether a value of that field fits.
_PORTED = re.compile(r"(.*)(:[\d*?]+)")


def conditions(rule: ActionRule, kind: str) -> Iterator[Condition]:
    allows = rule.decision == "allow"
    if kind == "mcp" and not any(_globs([action.removesuffix(".*")])("mcp") for action in each(rule.action)):
        # The rule's action is `mcp.SERVER.TOOL`. A server with a dot in its name could pass for another's tool.
        named = _mcp_names(each(rule.action), allows, "- ")
        yield "server", lambda server, it: named(f"mcp.{server}.{it['tool']}", it) and not (allows and "." in server)
    if rule.host:
        hosts = _globs(map(_normal_host, each(rule.host)))
        yield "host", lambda host, it: hosts(host) or hosts(f"{host}:{it['port']}")
    if rule.path:
        in_url = _under(tuple(map(unquote, each(rule.path))), allows)
        is_file = partial(_is_file, each(rule.path), allows)
        yield "path", lambda path, it: is_file(path, it) if "workspace" in it else in_url(path)
    if rule.method:
        yield "method", _test(_globs(each(rule.method)))
    if rule.recipient:
        # Case does not matter in mail addresses, hex addresses and domain names. In base58 it does.
        caseless = [one for one in each(rule.recipient) if "@" in one or "." in one or one[:2].lower() == "0x"]
        loose, exact = _globs(caseless), _globs(each(rule.recipient), exact_case=True)
        yield "recipient", lambda recipient, _: loose(recipient) or exact(recipient)
    if rule.chain is not None:
        yield "chain", _test(_globs(map(chain_id, each(rule.chain))))
    if rule.asset:
        yield "asset", _test(_globs(each(rule.asset)))
    if rule.min_amount is not None:
        yield "amount", _test(rule.min_amount.__le__)
    if rule.max_amount is not None:
        yield "amount", _test(rule.max_amount.__ge__)
    if rule.server:
        yield "server", _mcp_names(each(rule.server), allows, "-. ")
    if rule.tool:
        yield "tool", _mcp_names(each(rule.tool), allows, "-. ")


def _test(fits: Callable[[Any], object]) -> Test:
    return lambda value, _: fits(value)


def _globs(patterns: Iterable[str], *, exact_case: bool = False) -> Callable[[str], object]:
    """A test for any of these patterns. Brackets stand for themselves, as in an IPv6 address or a route's folder."""
    either = "|".join(translate(pattern.replace("[", "[[]")) for pattern in patterns) or "(?!)"
    # Without ASCII, the Kelvin sign would pass for a K.
    return re.compile(either, 0 if exact_case else re.IGNORECASE | re.ASCII).match


def _normal_host(pattern: str) -> str:
    """Spell a pattern as a URL's host is read. International names and IPv6 addresses have several spellings."""
    if pattern.count(":") > 1 and not pattern.startswith("["):
        pattern = f"[{pattern}]"
    host, port = found.groups() if (found := _PORTED.fullmatch(pattern)) else (pattern, "")
    if not host.isascii() or host.startswith("["):
        host = url_readings(host)[0]["host"] or host
    return host.rstrip(".") + port


def _mcp_names(patterns: tuple[str, ...], allows: bool, lost: str) -> Test:
    """`lost` are the characters that a host may have put into a tool's name as underscores."""
    spelling = str.maketrans(lost, "_" * len(lost))
    given = _globs(patterns, exact_case=allows)
    joined = _globs(pattern.translate(spelling) for pattern in patterns)
    return lambda name, it: joined(name.translate(spelling)) if "joined_name" in it else given(name)


@lru_cache(maxsize=2048)
def _under(patterns: tuple[str, ...], allows: bool) -> Callable[[str], object]:
    """Whether a pattern names a path, or a folder above it."""
    forms = {form.rstrip("/") for pattern in patterns for form in (pattern, pattern.replace("/**/", "/"))}
    spell = str if allows else folded
    matches = _globs((spell(form) + below for form in forms for below in ("", "/*")), exact_case=True)
    return lambda path: matches(spell(path))


def _is_file(patterns: tuple[str, ...], allows: bool, real: str, reading: Reading) -> bool:
    workspace = reading["workspace"]
    patterns = tuple(pattern.replace("\\", "/") for pattern in patterns) if workspace.has_drives else patterns
    rooted = [pattern for pattern in patterns if is_absolute(pattern) or pattern.startswith("~/")]
    named = [*map(workspace.given_path, rooted)]
    absolute = _under((*named, *map(workspace.real, named)), allows)
    # A relative `allow` covers only that path in the project. Any other rule covers it at any depth, anywhere.
    start = "/" if allows else "*/"
    relative = tuple(start + pattern.removeprefix("./") for pattern in patterns if pattern not in rooted)
    for path in {real} if allows else {real, reading["unresolved_path"]}:
        if absolute(path):
            return True
        tops = (*workspace.checkouts, workspace.real(workspace.cwd)) if relative else ()
        inside = next((path[len(top.rstrip("/")) :] for top in tops if within(path, top)), "" if allows else path)
        if _under(relative, allows)(inside):
            return True
    return False
