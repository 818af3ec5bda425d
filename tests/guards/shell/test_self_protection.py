import click

from burnguard.commands._group import burn

REPORTS = """
    doctor, demo, proxy, mcp, serve, status, why, usage, pace, rewrites, blocks, audit, replay, pricing, enforce, check,
    hosts, conformance, statusline, init, budget, policy, policy validate, policy schema, policy rules,
    policy calibrate, policy rulebook, policy rulebook list, holds, holds reject, journal, journal dump,
    journal verify, receipts, receipts export, receipts key, receipts verify, stop, undo,
    team, team budget, team status
"""


def commands(group, prefix=""):
    context = click.Context(group)
    for name in group.list_commands(context):
        yield prefix + name
        command = group.get_command(context, name)
        if isinstance(command, click.Group):
            yield from commands(command, f"{prefix}{name} ")


def test_every_command_is_refused_unless_it_is_known_to_be_a_report(world):
    reports = {name.strip() for name in REPORTS.split(",")}
    for name in commands(burn):
        assert world.rules(f"burn {name}") == ([] if name in reports else ["self.command"]), name
        assert world.rules(f"burn {name} --help") == []


def test_a_report_cannot_be_used_to_write_or_to_get_a_key(world):
    assert world.rules("burn receipts export -o ~/.burn/burn-policy.json") == ["self.settings"]
    assert world.rules("burn team budget --each --month off") == ["self.command"]
    assert world.rules("burn serve --print-key") == ["self.command"]
    assert world.rules("burn mcp --name x -- burn shadow") == ["self.command"]
