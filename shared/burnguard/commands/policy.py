import os
from contextlib import suppress
from typing import Any

import click
import msgspec
from msgspec.structs import replace

from burnguard.commands._calibrate import calibrate
from burnguard.commands._common import console, json_option, print_json, say, table
from burnguard.commands._policy_rules import rulebook, rules
from burnguard.errors import BurnError
from burnguard.events import Override
from burnguard.gateway import Gateway
from burnguard.guards.project import checkout, project_root
from burnguard.policy import Policy, System, SystemFile
from burnguard.policy.merging import flatten
from burnguard.policy.parse import PolicyError, parse
from burnguard.reports.approvals import Remembered, remembered
from burnguard.reports.policy import changes, overruled, set_by_administrator, values, without_password
from burnguard.store.policy_file import POLICY_FILE, read_policy_bytes
from burnguard.store.team import Team, distrust, trust
from burnguard.text import plain


@click.group(invoke_without_command=True)
@click.option("--forget", metavar="ID", help="Forget a remembered approval, or `all` of them.")
@json_option
@click.pass_context
def command(context: click.Context, forget: str | None, as_json: bool) -> None:
    """Show the policy in force, where each value comes from, and the approvals that burn remembers."""
    if forget is not None and (context.invoked_subcommand or as_json):
        raise click.UsageError("--forget takes nothing else")
    if context.invoked_subcommand:
        return
    gateway = Gateway()
    if forget is not None:
        _forget(gateway, forget)
        return
    approvals = _approvals(gateway)
    in_force, warning = gateway.user_policy()
    policy = msgspec.convert(msgspec.to_builtins(in_force), Policy)  # Without the mark of a `Stopgap`.
    defaults = values(Policy())
    unwritten = "last valid" if warning else "user"  # The file may spell a project's folder in another way.
    sources = {key: unwritten for key, value in values(policy).items() if defaults.get(key) != value}
    own: dict[str, Any] = {}
    with suppress(PolicyError):
        own = gateway.policy_file.read()[1].settings
    not_in_force = overruled(own, policy)
    sources |= dict.fromkeys(set_by_administrator(own, policy), "system")
    sources |= {key: "user" for key, _ in flatten(own) if sources.get(key) != "system"}
    team = gateway.team(checkout(os.getcwd()), policy)
    sources |= dict.fromkeys(changes(policy, team.policy), "team")
    rows = [(key, value, sources.get(key, "default")) for key, value in values(team.policy).items()]
    system = policy.system
    if as_json:
        sources = {key: source for key, _, source in rows}
        shown: dict[str, Any] = {
            "file": gateway.policy_file.path,
            "policy": replace(without_password(team.policy), system=msgspec.UNSET),
            "sources": sources,
            "approvals": approvals,
        }
        shown["system"] = _about_system(gateway, system, not_in_force) if system else None
        about = {"file": team.file, "trusted": team.trusted, "drift": team.drift, "errors": team.errors}
        print_json(shown | {"team": about if team.file else None, "ignored": team.ignored, "warning": warning or None})
        return
    click.echo(plain(f"Warning: {warning}" if warning else f"Your policy: {gateway.policy_file.path}"))
    console().print(table(["Key", "Value", "Source"], ((k, msgspec.json.encode(v).decode(), s) for k, v, s in rows)))
    if system:
        _show_system(gateway, system, not_in_force)
    if team.file:
        _show_team(team)
    if approvals:
        _show_approvals(approvals, in_force=team.policy.guards.remember_approvals)


command.add_command(calibrate)


def _approvals(gateway: Gateway) -> list[Remembered]:
    """The policy can be shown even where the journal cannot be read."""
    try:
        return list(remembered(gateway).values())
    except (BurnError, OSError) as error:
        click.echo(plain(f"Warning: the remembered approvals cannot be read: {error}"), err=True)
        return []


def _show_approvals(approvals: list[Remembered], *, in_force: bool) -> None:
    off_here = "" if in_force else " (not in force here: guards.rememberApprovals is false)"
    rows = ((each.id, os.path.basename(each.project), each.rule, each.covers, each.at[:10]) for each in approvals)
    console().print(f"\nRemembered approvals{off_here}:")
    console().print(table(["Id", "Project", "Rule", "Covers", "Since"], rows))
    click.echo("To forget one: burn policy --forget ID")


def _forget(gateway: Gateway, id: str) -> None:
    chosen = {scope: each for scope, each in remembered(gateway).items() if id.lower() in ("all", each.id)}
    if not chosen:
        raise BurnError(f"no approval is remembered as {id!r}; `burn policy` lists them")
    gateway.record(Override(host="cli", how="forget", scopes=tuple(chosen)))
    for each in chosen.values():
        console().print(plain(f"Forgot {each.rule} ({each.covers}) in {os.path.basename(each.project)}."))


def _about_system(gateway: Gateway, system: System, not_in_force: dict[str, Any]) -> dict[str, Any]:
    about = {"file": gateway.system_file.path, "valid": not system.invalid_since, "overruled": not_in_force}
    return about | dict(msgspec.to_builtins(system.administrator))


def _show_system(gateway: Gateway, system: System, not_in_force: dict[str, Any]) -> None:
    allowed = system.administrator.may_lift
    but = f", except {', '.join(allowed)}" if allowed and allowed is not True else ""
    lifting = "`burn resume` can lift what it sets." if allowed is True else f"Nothing lifts what it sets{but}."
    click.echo()
    say(f"The administrator's policy: {gateway.system_file.path}")
    say(f"You can only tighten it. {lifting} To change it, ask {system.contact}.")
    if not_in_force:
        rows = ((key, msgspec.json.encode(value).decode()) for key, value in not_in_force.items())
        console().print(table(["Overruled", "Your value"], rows))


def _show_team(team: Team) -> None:
    standing = "trusted" if team.trusted else "not trusted, so it can only tighten yours"
    for line in ("", f"Team policy: {team.file} ({standing})", *(f"Warning: {each}" for each in team.problems)):
        console().print(plain(line))
    if team.ignored:
        rows = ((each.key, msgspec.json.encode(each.value).decode(), each.reason) for each in team.ignored)
        console().print(table(["Ignored", "Value", "Why"], rows))
        if not team.trusted:
            click.echo("To accept all but onStop, onWarn and team, read it and run `burn policy trust`.")


@command.command("trust")
@click.option("--revoke", is_flag=True, help="Withdraw your trust in this project's policy.")
def trust_command(revoke: bool) -> None:
    """Let this project's burn-policy.json, exactly as it is now, loosen your own policy too."""
    gateway, root = Gateway(), checkout(os.getcwd())
    if revoke:
        was = distrust(gateway.home, project_root(root))
        click.echo("The team policy can now only tighten yours." if was else "No team policy was trusted here.")
        return
    before = gateway.team(root)
    path = before.file or os.path.join(root, POLICY_FILE)
    trust(gateway.home, project_root(root), path)
    console().print(plain(f"Trusted {path}. Any change to it ends the trust."))
    for key, value in changes(before.policy, gateway.policy(root)).items():
        console().print(plain(f"  {key} is now {msgspec.json.encode(value).decode()}"))


@command.command()
@click.argument("file", required=False)
@click.option("--system", is_flag=True, help="Check the administrator's policy, or FILE as a draft of it.")
def validate(file: str | None, system: bool) -> None:
    """Check a policy file, by default your own."""
    gateway = Gateway()
    path = file or (gateway.system_file if system else gateway.policy_file).path
    if not file and read_policy_bytes(path) is None:
        click.echo(plain(f"{path} does not exist{'' if system else ', so the defaults are in force'}."))
        return
    if os.path.abspath(path) == gateway.system_file.path:
        gateway.system_file.load()  # It also checks who owns the file.
    load(path, SystemFile if system or os.path.abspath(path) == gateway.system_file.path else Policy)
    click.echo(plain(f"{path} is valid."))


@command.command()
@click.option("--system", is_flag=True, help="For the administrator's policy.")
def schema(system: bool) -> None:
    """Print the policy's JSON Schema, for editors."""
    kind = SystemFile if system else Policy
    described = msgspec.json.schema(kind)
    del described["$defs"][kind.__name__]["properties"]["system"], described["$defs"]["System"]
    del described["$defs"]["Policy" if system else "Administrator"]
    for section in described["$defs"].values():
        section["additionalProperties"] = False
    described["$defs"][kind.__name__]["properties"]["$schema"] = {"type": "string"}
    print_json({"$schema": "https://json-schema.org/draft/2020-12/schema", **described})


command.add_command(rules)
command.add_command(rulebook)


def load(path: str, kind: type[Policy] = Policy) -> Policy:
    data = read_policy_bytes(path)
    if data is None:
        raise BurnError(f"{path}: no such file")
    return parse(data, path, kind)
