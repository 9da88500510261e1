"""The commands for getting started: files to start from, and help for an editor and a shell."""

import json
import os
import shlex
from pathlib import Path

import click
from click.shell_completion import shell_complete

from gpurig.errors import InputError
lazy from gpurig.assets import TEMPLATES
lazy from gpurig.stack.schema import schema as stack_schema

_FILES = ("stack.toml", "inventory.py")


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path), default=".")
def init(folder: Path) -> None:
    """Write stack.toml and inventory.py into FOLDER. Files that are there already are kept."""
    if all(os.path.lexists(folder / name) for name in _FILES):
        raise InputError(f"{folder} already has {' and '.join(_FILES)}. Name another folder.")
    for name in _FILES:
        path, text = folder / name, (TEMPLATES / "init" / name).read_bytes()
        try:
            folder.mkdir(parents=True, exist_ok=True)
            if os.path.lexists(path):
                click.echo(f"kept  {path}")
                continue
            with path.open("xb") as file:
                file.write(text)
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from None
        click.echo(f"wrote {path}")
    stack, inventory = (shlex.quote(str(folder / name)) for name in _FILES)
    click.echo(f"\nEdit both, then run:\n  gpurig plan {inventory} {stack}")


@click.command()
def schema() -> None:
    """Print the JSON Schema of stack files, for an editor."""
    click.echo(json.dumps(stack_schema(), indent=2))


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> int:
    """Print a shell's completion script."""
    return shell_complete(context.find_root().command, {}, "gpurig", "_GPURIG_COMPLETE", f"{shell}_source")
