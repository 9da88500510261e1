"""The `gpurig` command."""

import atexit
import gc
import json
import sys
from typing import NoReturn

import click

from gpurig.cli import catalog, checks, converge, history, jobs, resolve, start
from gpurig.errors import Declined, InputError
lazy from gpurig.report import printable

_SECTIONS = {
    "Start": (start.init, resolve.resolve, checks.doctor, checks.adopt),
    "Provision": (converge.plan, converge.apply, checks.verify, converge.lock, converge.bundle),
    "Watch, and go back": (
        jobs.logs,
        jobs.cancel,
        history.history,
        history.rollback,
        history.remove,
        history.gc,
    ),
    "Look up": (catalog.catalog, start.schema, start.completion),
}


class _InSections(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{each.name:10}", each.get_short_help_str(200)) for each in commands])


@click.group(
    cls=_InSections,
    commands=[*commands for commands in _SECTIONS.values()],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="gpurig")
def gpurig() -> None:
    """Write down the GPU stack you want; gpurig fits it to each machine and installs it over SSH."""


def main() -> None:
    # Start-up makes many objects and no garbage, and exit need not collect any.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    # paramiko loads this large package if it can, for a part of ssh_config that ssh itself reads for us.
    sys.modules.setdefault("invoke", None)  # type: ignore[arg-type]
    try:
        sys.exit(gpurig.main(standalone_mode=False))
    except click.ClickException as error:
        error.show()
        sys.exit(2)
    except InputError as error:
        _stop(f"error: {error}", 2)
    except Declined as answer:
        _stop(str(answer), 3)
    except KeyboardInterrupt, click.Abort:
        _stop("Interrupted. Work that had started on a host goes on; apply again to attach to it.", 130)


def _stop(message: str, status: int) -> NoReturn:
    click.echo(printable(message), err=True)
    if "--json" in sys.argv:
        click.echo(json.dumps({"hosts": [], "error": printable(message.removeprefix("error: "))}))
    sys.exit(status)
