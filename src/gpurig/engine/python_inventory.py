"""Reads a pyinfra inventory file with pyinfra's own reader."""

from pathlib import Path

from pyinfra.api import Inventory, State
from pyinfra.context import ctx_state
from pyinfra_cli.inventory import make_inventory_from_files
from pyinfra_cli.util import PYTHON_CODES

from gpurig.errors import InputError


def load(path: Path, text: str, overrides: dict[str, str]) -> Inventory:
    try:
        # pyinfra would read the file again, and trip over a byte order mark.
        PYTHON_CODES[str(path)] = compile(text, path, "exec")
        with ctx_state.use(State()):
            inventory: Inventory = make_inventory_from_files(str(path), overrides, str(Path.cwd()))
    except Exception as error:
        cause = getattr(error, "exception", error)
        raise InputError(f"{path}: {type(cause).__name__}: {cause}") from None
    return inventory
