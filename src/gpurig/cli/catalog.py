"""`gpurig catalog`: what gpurig knows."""

import io
import json
import re
lazy import csv

import click

from gpurig.cli.arguments import json_option
from gpurig.errors import InputError
lazy from gpurig.catalog import reader, tables

# Too wide for a terminal; --csv and --json have them.
_WIDE = ("url", "sha256", "dist_sha256", "source")


@click.command()
@click.argument("table", required=False)
@click.argument("words", nargs=-1)
@click.option("--csv", "as_csv", is_flag=True, help="Print every column, in the form of a catalog file.")
@json_option
def catalog(table: str | None, words: tuple[str, ...], as_csv: bool, as_json: bool) -> None:
    """List the catalog's tables, or the rows of TABLE that hold all WORDS.

    To add or override rows, put a file TABLE.csv in ~/.config/gpurig/catalog, or in the folder that
    GPURIG_CATALOG names. Without arguments, this command checks all such files.
    """
    if as_csv and as_json:
        raise click.UsageError("give either --csv or --json")
    known = tables.load()
    if table is None:
        header = ["table", "rows", "unverified"]
        rows = [
            [name, str(len(known.rows(kind))), str(sum(bool(row.unverified) for row in known.rows(kind)))]
            for name, kind in tables.TABLES.items()
        ]
    elif kind := tables.TABLES.get(table.lower()):
        header = reader.columns(kind)
        rows = [[_cell(getattr(row, column)) for column in header] for row in known.rows(kind)]
    else:
        raise InputError(f"The catalog has no table {table!r}. Its tables are: {', '.join(tables.TABLES)}.")
    shown = [index for index, column in enumerate(header) if column not in _WIDE]
    rows = [row for row in rows if all(any(_bare(word) in _bare(row[i]) for i in shown) for word in words)]
    if as_json:
        click.echo(json.dumps({"rows": [dict(zip(header, row, strict=True)) for row in rows]}, indent=2))
    elif as_csv:
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows([header, *rows])
        click.echo(text.getvalue(), nl=False)
    else:
        click.echo(_columns([[row[index] for index in shown] for row in (header, *rows)]))
        if table is None:
            click.echo(f"\nYour own rows go in {known.folder}.")


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return " ".join(value) if isinstance(value, tuple) else str(value or "")


def _bare(text: str) -> str:
    return re.sub(r"[\s-]", "", text.lower())


def _columns(rows: list[list[str]]) -> str:
    widths = [min(60, max(map(len, column))) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows)
