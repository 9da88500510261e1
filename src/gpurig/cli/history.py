"""The commands that look back, and go back."""

import json
from collections.abc import Callable
from contextlib import closing
from typing import Any

import click

from gpurig.cli.arguments import (
    FORMS,
    changing_options,
    fleet_options,
    hosts_argument,
    stack_argument,
)
from gpurig.cli.converge import ask, show
lazy from gpurig import api
lazy from gpurig.cli.progress import for_this_terminal
lazy from gpurig.facts.history import Entry
lazy from gpurig.report import printable

_PREFIX = click.option("--prefix", metavar="FOLDER", help="The stack's prefix, where a host has several.")


@click.command(epilog=FORMS)
@hosts_argument()
@fleet_options
def history(hosts: str, as_json: bool, **options: Any) -> int:
    """List what was applied to each host, when and by whom. --json includes the stacks."""
    report, found = api.history(hosts, **options)
    document = report.as_json()
    for host in document["hosts"]:
        host["history"] = [_described(entry) for entry in found.get(host["name"], ())]
    if as_json:
        click.echo(json.dumps(document, indent=2))
        return report.exit_status()
    for host in document["hosts"]:
        rows = [_row(run) for run in host["history"]] or [host["error"] or "nothing is recorded"]
        click.echo(
            click.style(printable(host["name"]), bold=True) + "".join(f"\n  {printable(row)}" for row in rows)
        )
    return report.exit_status()


def _described(entry: Entry) -> dict[str, Any]:
    keys = {"command", "by", "prefix", "changes", "digest", "stack", "returns_to"}
    kept = entry.record.model_dump(include=keys)
    return {"run": entry.number, "when": entry.started_at.isoformat(), "state": entry.state, **kept}


def _row(run: dict[str, Any]) -> str:
    what = f"{run['command']} {run['digest'][:8]}"
    count = f"{len(run['changes'])} change{'s' * (len(run['changes']) != 1)}"
    when = run["when"][:19].replace("T", " ")
    outcome = f"{run['state']:<10}  {run['by']}  {count} in {run['prefix']}"
    return f"{when} UTC  run {run['run']}  {what:<17}  {outcome}"


@click.command(epilog=FORMS)
@hosts_argument()
@_PREFIX
@changing_options
def rollback(**arguments: Any) -> int:
    """Return to the stack before the latest. Shows the plan and asks first."""
    return _change(api.rollback, **arguments)


@click.command(epilog=FORMS)
@hosts_argument()
@_PREFIX
@changing_options
def remove(**arguments: Any) -> int:
    """Take out what gpurig installed, and put back what it replaced. Shows the plan and asks first."""
    return _change(api.remove, **arguments)


@click.command(epilog=FORMS)
@hosts_argument()
@stack_argument(required=False)
@_PREFIX
@changing_options
def gc(**arguments: Any) -> int:
    """Free old versions and caches. Shows the plan and asks first.

    With STACK, also the toolkits and environments that gpurig installed and that stack does not have.
    """
    return _change(api.gc, **arguments)


def _change(command: Callable[..., Any], yes: bool, as_json: bool, **options: Any) -> int:
    with closing(for_this_terminal()) as listener:
        report = command(approve=None if yes else ask, listener=listener, **options)
    show(report, as_json, planned=False)
    return int(report.exit_status())
