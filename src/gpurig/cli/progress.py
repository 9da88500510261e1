"""Shows what each host is doing, on standard error: a live table on a terminal, plain lines elsewhere."""

import gpurig.engine.patch  # noqa: F401

# isort: split
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property
from typing import Any

lazy from rich import progress
lazy from rich.console import Console
lazy from rich.progress import Progress, TaskID
lazy from rich.table import Column

from gpurig.report import Finding, HostReport, printable


class PlainLines:
    def __init__(self) -> None:
        self._last_transfer: dict[str, float] = {}

    def doing(self, host: str, what: str) -> None:
        print(printable(f"{host}: {what}"), file=sys.stderr, flush=True)
        self._last_transfer[host] = time.monotonic()

    def transferred(self, host: str, done: int, total: int) -> None:
        if time.monotonic() - self._last_transfer.get(host, 0) > 10:
            self.doing(host, f"{done >> 20} of {total >> 20 or '?'} MiB")

    def noted(self, host: str, finding: Finding) -> None:
        """Findings are in the final report."""

    def finished(self, report: HostReport) -> None:
        if report.name in self._last_transfer:
            self.doing(report.name, report.status)

    def paused(self) -> AbstractContextManager[object]:
        return nullcontext()

    def close(self) -> None:
        """There is nothing to take down."""


class LiveTable(PlainLines):
    """One row per busy host. It appears with the first change, so a converged run never loads rich."""

    def __init__(self) -> None:
        super().__init__()
        self._rows: dict[str, TaskID] = {}

    @cached_property
    def _table(self) -> Progress:
        class Bar(progress.BarColumn):
            def render(self, task: progress.Task) -> Any:
                return super().render(task) if task.fields["moving"] else ""

        return progress.Progress(
            progress.SpinnerColumn(),
            progress.TextColumn("{task.fields[host]}", style="bold", markup=False),
            progress.TextColumn(
                "{task.description}", markup=False, table_column=Column(ratio=1, no_wrap=True)
            ),
            Bar(bar_width=20),
            progress.TextColumn("{task.fields[moving]}", markup=False),
            progress.TimeElapsedColumn(),
            console=Console(stderr=True),
            transient=True,
            expand=True,
            refresh_per_second=5,
        )

    def doing(self, host: str, what: str) -> None:
        if "_table" not in vars(self):
            # Starting lets other hosts run, so the table must be in its place by then.
            self._table.start()
        if host not in self._rows:
            self._rows[host] = self._table.add_task("", total=None, host=printable(host), moving="")
        self._table.update(self._rows[host], description=printable(what), moving="")

    def transferred(self, host: str, done: int, total: int) -> None:
        moving = f"{done >> 20}/{total >> 20} MiB" if total else f"{done >> 20} MiB"
        # One byte short, or rich would take the host for finished and stop its clock.
        self._table.update(
            self._rows[host], completed=done, total=max(total, done) + 1 if total else None, moving=moving
        )

    def finished(self, report: HostReport) -> None:
        if report.name in self._rows:
            self._table.remove_task(self._rows.pop(report.name))
            # After the last host comes the report itself.
            if self._rows:
                self._table.console.print(
                    printable(f"{report.name}: {report.status}"), markup=False, highlight=False
                )

    @contextmanager
    def paused(self) -> Iterator[None]:
        self.close()
        yield
        if self._rows:
            self._table.start()

    def close(self) -> None:
        if "_table" in vars(self):
            self._table.stop()


def for_this_terminal() -> PlainLines:
    return LiveTable() if sys.stderr.isatty() else PlainLines()
