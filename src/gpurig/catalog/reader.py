"""Reads one catalog file into rows, with errors that name the file, the line and the column."""

import csv
import io
from collections.abc import Iterator
from dataclasses import MISSING, fields
from pathlib import Path
from typing import Any, get_args

from gpurig.catalog.rows import Row
from gpurig.errors import InputError
from gpurig.stack.text import read_text


def columns(kind: type[Row]) -> list[str]:
    """The table's own columns, then those that every table has."""
    common = [field.name for field in fields(Row)]
    return [field.name for field in fields(kind) if field.name not in common] + common


def read[R: Row](kind: type[R], path: Path) -> Iterator[R]:
    converters = {field.name: get_args(field.type)[1] for field in fields(kind)}
    required = {field.name for field in fields(kind) if field.default is MISSING}
    header: list[str] = []
    for line, cells in _records(path):
        try:
            if not header:
                header = _header(kind, cells, required)
                continue
            if any(cells[len(header) :]):
                raise ValueError(f"more cells than the {len(header)} columns. Quote a cell that has a comma.")
            values: dict[str, Any] = {}
            for column, cell in zip(header, cells, strict=False):
                if cell:
                    try:
                        values[column] = converters[column](cell)
                    except ValueError as error:
                        raise ValueError(f"{column} is {cell!r}: {error}") from None
            if empty := required - values.keys():
                raise ValueError(f"fill in {', '.join(sorted(empty))}")
        except ValueError as error:
            raise InputError(f"{path}, line {line}: {error}") from None
        yield kind(**values)


def _records(path: Path) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(read_text(path), newline=""), skipinitialspace=True, strict=True)
    try:
        for record in reader:
            cells = [cell.strip() for cell in record]
            if any(cells) and not cells[0].startswith("#"):
                yield reader.line_num, cells
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: not valid CSV: {error}") from None


def _header(kind: type[Row], cells: list[str], required: set[str]) -> list[str]:
    header = [cell.lower() for cell in cells]
    while not header[-1]:  # spreadsheets pad their rows
        header.pop()
    known = columns(kind)
    expected = f"The first line names the columns, separated by commas: {','.join(known)}"
    for column in header:
        if column not in known:
            raise ValueError(f"unknown column {column!r}. {expected}")
        if header.count(column) > 1:
            raise ValueError(f"the column {column} is there twice")
    if absent := required - set(header):
        raise ValueError(f"no column {', '.join(sorted(absent))}. {expected}")
    return header
