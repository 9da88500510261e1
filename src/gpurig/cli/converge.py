"""The commands that take hosts and a stack: `plan`, `apply` and `lock`."""

import json
import sys
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from gpurig.cli.arguments import (
    FORMS,
    bundle_option,
    changing_options,
    fleet_options,
    gpu_option,
    hosts_argument,
    reboot_option,
    scheduler_option,
    stack_argument,
)
from gpurig.errors import Declined, InputError
lazy from gpurig import api
lazy from gpurig.cli.progress import for_this_terminal
lazy from gpurig.cli.render import next_steps, render
lazy from gpurig.commands.bundles import is_whole
lazy from gpurig.report import Report
lazy from gpurig.sources.controller import sha256_of


@click.command(epilog=FORMS)
@hosts_argument()
@stack_argument()
@gpu_option
@reboot_option
@scheduler_option
@bundle_option
@click.option("--check", is_flag=True, help="Exit with status 3 if anything would change.")
@fleet_options
def plan(hosts: str, stack: str, check: bool, as_json: bool, **options: Any) -> int:
    """Show what would change, and why. Changes nothing."""
    with closing(for_this_terminal()) as listener:
        report = api.plan(hosts, stack, listener=listener, **options)
    show(report, as_json, planned=True)
    return report.exit_status(check=check)


@click.command(epilog=FORMS)
@hosts_argument()
@stack_argument()
@gpu_option
@bundle_option
@click.option(
    "--via-controller",
    is_flag=True,
    help="This machine fetches each file once, and serves the hosts over SSH.",
)
@changing_options
def apply(hosts: str, stack: str, yes: bool, as_json: bool, **options: Any) -> int:
    """Bring the hosts to the stack. Shows the plan and asks first."""
    with closing(for_this_terminal()) as listener:
        report = api.apply(hosts, stack, listener=listener, approve=None if yes else ask, **options)
    show(report, as_json, planned=False)
    if not as_json and not report.exit_status():
        for line in next_steps(report, hosts, stack):
            click.echo(line, err=True)
    return report.exit_status()


@click.command(epilog=FORMS)
@hosts_argument()
@stack_argument()
@gpu_option
@fleet_options
def lock(hosts: str, stack: str, as_json: bool, **options: Any) -> int:
    """Write exact versions and hashes beside the stack. Changes no host.

    They are those that each host has, or else would get. `plan` and `apply` obey the file from then on.
    """
    report, path = api.lock(hosts, stack, **options)
    show(report, as_json, planned=False)
    click.echo(f"{path} was not written." if report.exit_status() else f"Wrote {path}.", err=True)
    return report.exit_status()


@click.command(epilog=FORMS)
@hosts_argument()
@stack_argument()
@click.argument("file", type=click.Path())
@gpu_option
@changing_options
def bundle(hosts: str, stack: str, file: str, yes: bool, as_json: bool, **options: Any) -> int:
    """Apply the stack to a fresh machine, and write all that it downloads to FILE.

    `apply --bundle FILE` then provisions machines like that one without a network.
    """
    with closing(for_this_terminal()) as listener:
        report = api.bundle(hosts, stack, file, listener=listener, approve=None if yes else ask, **options)
    show(report, as_json, planned=False)
    if not is_whole(report):
        click.echo(f"{file} was not written.", err=True)
        return report.exit_status()
    click.echo(f"Wrote {file}, whose sha256 is {sha256_of(Path(file))}.", err=True)
    return 0


def ask(plans: Report) -> None:
    click.echo(render(plans, planned=True), err=True)
    click.echo("Apply these changes? [y/N] ", nl=False, err=True)
    answer = sys.stdin.readline()
    if not answer and not sys.stdin.isatty():
        click.echo(err=True)
        raise InputError("There is nobody to ask, so nothing was changed. Add --yes to apply without asking.")
    if answer.strip().lower() not in ("y", "yes"):
        raise Declined("Nothing was changed.")


def show(report: Report, as_json: bool, *, planned: bool) -> None:
    click.echo(json.dumps(report.as_json(), indent=2) if as_json else render(report, planned=planned))
