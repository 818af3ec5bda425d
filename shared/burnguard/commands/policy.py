import click
import msgspec

from burnguard.commands._common import console, json_option, print_json, table
from burnguard.errors import BurnError
from burnguard.gateway import Gateway
from burnguard.policy import Policy
from burnguard.policy.parse import parse
from burnguard.reports.policy import flatten, values
from burnguard.store.policy_file import read_policy_bytes
from burnguard.text import plain


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def command(context: click.Context, as_json: bool) -> None:
    """Show the policy in force, and where each value comes from."""
    if context.invoked_subcommand:
        return
    gateway = Gateway()
    policy, warning = gateway.user_policy()
    defaults = values(Policy())
    if warning:
        sources = {key: "last valid" for key, value in values(policy).items() if defaults.get(key, ...) != value}
    else:
        sources = {key: "user" for key, _ in flatten(gateway.policy_file.settings())}
    rows = [(key, value, sources.get(key, "default")) for key, value in values(policy).items()]
    if as_json:
        sources = {key: source for key, _, source in rows}
        print_json({"file": gateway.policy_file.path, "policy": policy, "sources": sources, "warning": warning or None})
        return
    click.echo(plain(f"Warning: {warning}" if warning else f"Your policy: {gateway.policy_file.path}"))
    console().print(table(["Key", "Value", "Source"], ((k, msgspec.json.encode(v).decode(), s) for k, v, s in rows)))


@command.command()
@click.argument("file", required=False)
def validate(file: str | None) -> None:
    """Check a policy file, by default your own."""
    path = file or Gateway().policy_file.path
    if not file and read_policy_bytes(path) is None:
        click.echo(plain(f"{path} does not exist, so the defaults are in force."))
        return
    load(path)
    click.echo(plain(f"{path} is valid."))


@command.command()
def schema() -> None:
    """Print the policy's JSON Schema, for editors."""
    described = msgspec.json.schema(Policy)
    for section in described["$defs"].values():
        section["additionalProperties"] = False
    described["$defs"]["Policy"]["properties"]["$schema"] = {"type": "string"}
    print_json({"$schema": "https://json-schema.org/draft/2020-12/schema", **described})


def load(path: str) -> Policy:
    data = read_policy_bytes(path)
    if data is None:
        raise BurnError(f"{path}: no such file")
    return parse(data, path)
