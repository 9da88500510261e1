"""The catalog: built-in rows with the user's laid over them. A table is read when first used."""

import os
from functools import cache
from pathlib import Path
from typing import Any

from gpurig.catalog.reader import columns, read
from gpurig.catalog.rows import Row
from gpurig.errors import InputError

DATA = Path(__file__).parent / "data"
TABLES: dict[str, type[Row]] = {kind.table: kind for kind in Row.__subclasses__()}


class Catalog:
    def __init__(self, folder: Path | None = None) -> None:
        """`folder` holds the user's own files, named and laid out like the built-in ones."""
        self.folder = folder
        self._tables: dict[type[Row], tuple[Any, ...]] = {}
        self._own = {path.stem.lower(): path for path in _user_files(folder)}

    def rows[R: Row](self, kind: type[R]) -> tuple[R, ...]:
        """The rows of one table. The user's come last."""
        if kind not in self._tables:
            built_in = tuple(read(kind, DATA / f"{kind.table}.csv"))
            if path := self._own.get(kind.table):
                own = {_key(row) or row: row for row in read(kind, path)}
                built_in = (*(row for row in built_in if _key(row) not in own), *own.values())
            self._tables[kind] = built_in
        return self._tables[kind]

    def how_to_add(self, kind: type[Row]) -> str:
        path = (self.folder or Path("$GPURIG_CATALOG")) / f"{kind.table}.csv"
        return (
            f"To teach gpurig, add a row to {path} under the header {','.join(columns(kind))}"
            f" (`gpurig catalog {kind.table} --csv` shows examples)."
        )


def load() -> Catalog:
    """The catalog of this user, shared by every host of a run."""
    if named := os.environ.get("GPURIG_CATALOG"):
        return _shared(named, must_exist=True)
    return _shared(f"{os.environ.get('XDG_CONFIG_HOME') or '~/.config'}/gpurig/catalog", must_exist=False)


@cache
def _shared(name: str, must_exist: bool) -> Catalog:
    folder = Path(os.path.expanduser(name))  # noqa: PTH111 (Path.expanduser raises without a home)
    if must_exist and not folder.is_dir():
        raise InputError(f"GPURIG_CATALOG names {folder}, which is not a folder.")
    return Catalog(folder)


def _user_files(folder: Path | None) -> list[Path]:
    files = [path for path in folder.glob("[!.]*") if path.suffix.lower() == ".csv"] if folder else []
    for path in files:
        if path.stem.lower() not in TABLES:
            raise InputError(f"{path}: the catalog has no such table. Its tables are: {', '.join(TABLES)}.")
    return files


def _key(row: Row) -> tuple[Any, ...]:
    """Empty for a row that replaces nothing, such as a card that is known by name only."""
    key = tuple(getattr(row, column) for column in row.key)
    return key if any(key) else ()
