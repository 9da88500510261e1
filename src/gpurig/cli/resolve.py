"""`gpurig resolve`: which versions fit a machine that is described on the command line, and why."""

import json
import re
lazy from dataclasses import fields, is_dataclass

import click

from gpurig.cli.arguments import (
    FORMS,
    json_option,
    stack_argument,
)
lazy from gpurig.catalog import tables
lazy from gpurig.cli.render import columns
lazy from gpurig.onhost.urls import redact_urls
lazy from gpurig.resolve import resolver
lazy from gpurig.resolve.machine import Machine
lazy from gpurig.resolve.refusal import Refusal
lazy from gpurig.resolve.site import Site
lazy from gpurig.resolve.target import Target
lazy from gpurig.stack import loader

_OS_NAMES = {"mac": "macos", "osx": "macos", "darwin": "macos", "alma": "almalinux", "redhat": "rhel"}
_ARCHITECTURES = {"x86_64": "x86_64", "amd64": "x86_64", "aarch64": "aarch64", "arm64": "aarch64"}


def _system(context: click.Context, parameter: click.Parameter, text: str) -> tuple[str, str]:
    if not (
        found := re.fullmatch(r"([a-z][a-z-]*?)[:\s-]*([0-9]{1,8}(?:\.[0-9]{1,8})*)", text.strip().lower())
    ):
        raise click.BadParameter("expected a system and its version, such as ubuntu:22.04 or macos:10.13")
    return _OS_NAMES.get(found[1], found[1]), found[2]


def _driver(context: click.Context, parameter: click.Parameter, text: str | None) -> str | None:
    if text is not None and not re.fullmatch(r"[0-9]{3,4}(\.[0-9]{1,4}){0,2}", text):
        raise click.BadParameter("expected a driver version such as 535 or 535.104.05")
    return text


@click.command(epilog=FORMS)
@stack_argument()
@click.option("--gpu", "gpus", multiple=True, metavar="NAME", help="A card's name or PCI id; once per card.")
@click.option(
    "--os",
    "system",
    default="ubuntu:24.04",
    show_default=True,
    callback=_system,
    metavar="NAME:VERSION",
    help="The machine's system.",
)
@click.option(
    "--arch", type=click.Choice(list(_ARCHITECTURES)), default="x86_64", show_default=True, help="Its CPU."
)
@click.option("--driver", callback=_driver, metavar="VERSION", help="The driver that is installed already.")
@json_option
def resolve(
    stack: str, gpus: tuple[str, ...], system: tuple[str, str], arch: str, driver: str | None, as_json: bool
) -> None:
    """Show which versions fit a machine, and why. No host is needed."""
    machine = Machine(*system, _ARCHITECTURES[arch], gpus=gpus, driver=driver)
    try:
        wanted = loader.load(stack)
        if gpus:  # the cards on the command line are the question, so they win over the stack's own
            wanted = wanted.model_copy(update={"gpus": None})
        if machine.os != "macos" and not Site(wanted, machine, tables.load()).system:
            click.echo(
                f"warning: {':'.join(system)} is not among those of `gpurig catalog systems`", err=True
            )
        target = resolver.resolve(wanted, machine)
    except Refusal as refusal:
        if not as_json:
            raise
        failure = {"error": str(refusal), "conflict": refusal.chain, "nearest": refusal.nearest}
        click.echo(json.dumps({"status": "failed", **failure}, indent=2))
        raise click.exceptions.Exit(2) from None
    if as_json:
        click.echo(json.dumps(_document(target), indent=2))
        return
    click.echo("\n".join(columns(target.choices)) or "The stack asks for nothing that has a version.")
    if not gpus and wanted.gpus is None:
        click.echo(f"\nThat is for {' '.join(system)} without a GPU. Name your card with --gpu.", err=True)


def _document(target: Target) -> dict[str, object]:
    def plain(value: object) -> object:
        # The user's own tables are left out: an address in them may hold a password.
        if is_dataclass(value):
            return {f.name: plain(getattr(value, f.name)) for f in fields(value) if f.name != "wanted"}
        if isinstance(value, tuple):
            return [plain(item) for item in value]
        if isinstance(value, str):
            return redact_urls(value)
        if hasattr(value, "model_dump"):
            return {key: plain(item) for key, item in value.model_dump().items()}
        return value

    return {"status": "ok", **{field.name: plain(getattr(target, field.name)) for field in fields(target)}}
