"""The arguments and options that several commands share."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click
from click.shell_completion import CompletionItem

from gpurig.assets import built_in_stacks

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

FORMS = """\b
HOSTS  an inventory file, user@host:port,..., @local or @vagrant
STACK  a TOML file, or the name of a built-in stack"""


def _names_or_files(names: Callable[[], Iterable[str]]) -> Callable[..., list[CompletionItem]]:
    """A shell offers either what it is given or its own files, so those that fit are given with the names."""

    def complete(context: click.Context, parameter: click.Parameter, begun: str) -> list[CompletionItem]:
        if not (fitting := [name for name in names() if name.startswith(begun)]):
            return [CompletionItem(begun, type="file")]
        files = sorted(
            path.name for path in Path().iterdir() if path.name.startswith(begun) and path.name[0] != "."
        )
        return [CompletionItem(name) for name in files + fitting]

    return complete


def _all(*decorators: Decorator) -> Decorator:
    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for add in reversed(decorators):
            command = add(command)
        return command

    return decorate


def hosts_argument(name: str = "hosts") -> Decorator:
    return click.argument(name, shell_complete=_names_or_files(lambda: ("@local", "@vagrant")))


def stack_argument(*, required: bool = True) -> Decorator:
    return click.argument("stack", required=required, shell_complete=_names_or_files(built_in_stacks))


def file_option(name: str, help: str) -> Decorator:
    return click.option(name, type=click.Path(), metavar="FILE", help=help)


json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON document, and nothing else."
)
gpu_option = click.option(
    "--gpu", multiple=True, metavar="NAME", help="Choose versions for this card; repeat it for several."
)
reboot_option = click.option("--reboot", is_flag=True, help="Reboot a host whose driver needs it, and go on.")
bundle_option = file_option("--bundle", "Take every download from this bundle.")
scheduler_option = click.option(
    "--scheduler",
    default="auto",
    envvar="GPURIG_SCHEDULER",
    metavar="COMMAND",
    help="Your own command to drain and resume a host, or none. Default: Slurm, where it runs.",
)
fleet_options = _all(
    click.option(
        "--limit",
        multiple=True,
        callback=lambda context, parameter, patterns: patterns or None,
        metavar="PATTERN",
        help="Only these hosts, groups or shell patterns, between commas. !x leaves out; &x narrows.",
    ),
    file_option("--ssh-config", "Read this ssh_config, as `ssh -F` does."),
    json_option,
)
changing_options = _all(
    click.option(
        "--yes", "-y", is_flag=True, help="Do not ask. This accepts the licences that the plan names."
    ),
    reboot_option,
    click.option(
        "--wait",
        type=click.IntRange(0),
        default=0,
        metavar="SECONDS",
        help="Wait so long for work that a change would break.",
    ),
    scheduler_option,
    click.option("--batch", metavar="SIZE", help="Change 5 or 25% at a time, and stop after a failure."),
    click.option(
        "--canary",
        type=click.IntRange(0),
        metavar="COUNT",
        help="Change so many hosts first. Default with --batch: 1.",
    ),
    fleet_options,
)
