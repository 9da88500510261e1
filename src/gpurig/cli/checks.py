"""The commands that only look at hosts."""

import json
import os
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from gpurig.cli.arguments import (
    FORMS,
    fleet_options,
    gpu_option,
    hosts_argument,
    stack_argument,
)
from gpurig.errors import InputError
lazy from gpurig import api
lazy from gpurig.cli.progress import for_this_terminal
lazy from gpurig.cli.render import render
lazy from gpurig.cli.tables import diagnoses, ladders
lazy from gpurig.pages.html import page
lazy from gpurig.pages.junit import junit as as_junit
lazy from gpurig.report import Report


def _writable(context: click.Context, parameter: click.Parameter, file: Path | None) -> Path | None:
    """Said before the hosts are checked, which can take minutes."""
    if file and not file.exists() and not (file.parent.is_dir() and os.access(file.parent, os.W_OK)):
        raise click.BadParameter(f"{file.parent} is not a folder that can be written")
    return file


def _file_option(*names: str, help: str) -> Callable[..., Any]:
    kind = click.Path(dir_okay=False, writable=True, readable=False, path_type=Path)
    return click.option(*names, type=kind, callback=_writable, metavar="FILE", help=help)


_html = _file_option("--html", help="Also write one self-contained page.")
_look_in = click.option(
    "--look-in",
    multiple=True,
    metavar="FOLDER",
    help="Also search this folder of the host for toolkits and environments.",
)


@click.command(epilog=FORMS)
@hosts_argument()
@stack_argument()
@gpu_option
@click.option("--min-gpus", type=click.IntRange(0), metavar="COUNT", help="Fail a host that has fewer GPUs.")
@_html
@_file_option("--junit", help="Also write JUnit XML.")
@fleet_options
def verify(
    hosts: str, stack: str, html: Path | None, junit: Path | None, as_json: bool, **options: Any
) -> int:
    """Prove that the stack computes correctly, or name the first rung that is broken."""
    with closing(for_this_terminal()) as listener:
        report = api.verify(hosts, stack, listener=listener, **options)
    if junit:
        _write(junit, as_junit(report))
    return _show(report, ladders, as_json, html, f"gpurig verify {Path(stack).name}")


@click.command(epilog=FORMS)
@hosts_argument()
@_look_in
@_html
@fleet_options
def doctor(hosts: str, html: Path | None, as_json: bool, **options: Any) -> int:
    """List what each host has, and explain what is wrong. Needs no stack and no root, and writes nothing."""
    return _show(api.doctor(hosts, **options), diagnoses, as_json, html, "gpurig doctor")


@click.command(epilog=FORMS)
@hosts_argument("host")
@_file_option("--output", "-o", help="Write this new file, and not to standard output.")
@_look_in
@fleet_options
def adopt(host: str, output: Path | None, as_json: bool, **options: Any) -> int:
    """Write the stack file that describes a host, so that it can be managed or rebuilt. Changes no host."""
    if output and os.path.lexists(output):
        raise InputError(f"{output} exists already. Name another file.")
    report, stack = api.adopt(host, **options)
    if stack and output:
        _write(output, stack)
        click.echo(f"Wrote {output}.", err=True)
    if as_json:
        click.echo(json.dumps({**report.as_json(), "stack": stack}, indent=2))
    elif not stack:
        click.echo(render(report, planned=False), err=True)
    elif not output:
        click.echo(stack, nl=False)
    return report.exit_status()


def _show(report: Report, text: Callable[[Report], str], as_json: bool, html: Path | None, title: str) -> int:
    if html:
        _write(html, page(report, title))
    click.echo(json.dumps(report.as_json(), indent=2) if as_json else text(report))
    return report.exit_status()


def _write(file: Path, text: str) -> None:
    try:
        file.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"{file} cannot be written: {error.strerror}.") from None
