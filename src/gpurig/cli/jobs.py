"""The commands for long work that runs on hosts."""

import json
from collections import defaultdict
from typing import Any

import click

from gpurig.cli.arguments import (
    FORMS,
    fleet_options,
    hosts_argument,
)
lazy from gpurig import api
lazy from gpurig.cli.render import render
lazy from gpurig.report import printable


@click.command(epilog=FORMS)
@hosts_argument()
@click.option("--follow/--no-follow", default=True, help="Go on until the job ends, which is the default.")
@click.option("--lines", "-n", type=click.IntRange(0), metavar="N", help="Start with the last N lines.")
@fleet_options
def logs(hosts: str, as_json: bool, **options: Any) -> int:
    """Follow the job that runs on each host, or show the last one's log.

    Ctrl-C leaves the job running. The exit status is 1 if a job failed.
    """
    gathered: defaultdict[str, list[str]] = defaultdict(list)

    def show(host: str, line: str) -> None:
        if as_json:
            gathered[host].append(printable(line))
        else:
            click.echo(printable(f"{host} | {line}"))

    report = api.logs(hosts, show, **options)
    if as_json:
        each = [host | {"log": gathered[host["name"]]} for host in report.as_json()["hosts"]]
        click.echo(json.dumps({"hosts": each}, indent=2))
    else:
        click.echo(render(report, planned=False), err=True)
    return report.exit_status()


@click.command(epilog=FORMS)
@hosts_argument()
@fleet_options
def cancel(hosts: str, as_json: bool, **options: Any) -> int:
    """End the job that runs on each host, with all its processes.

    The next `apply` resumes it. A job that must not stop half-way, such as a driver install, is refused.
    """
    report = api.cancel(hosts, **options)
    click.echo(json.dumps(report.as_json(), indent=2) if as_json else render(report, planned=False))
    return report.exit_status()
