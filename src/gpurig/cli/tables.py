"""The reports of `doctor` and `verify` as text for a person."""

import shutil
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from click import style

from gpurig.cli.render import error_lines, grouped, heading, totals
from gpurig.report import HostReport, Report, printable

_COLOURS = {"passed": "green", "failed": "red", "error": "red", "pending": "magenta", "warning": "yellow"}
_MOST_NAMES = 8


def diagnoses(report: Report) -> str:
    rows = []
    for host, names in grouped(report.hosts).items():
        rows += [heading(host, names), *_components(host), *_findings(host), *error_lines(host), ""]
    if differences := report.differences:
        cells = [
            (d.component, f"{_names(d.hosts)}: {d.value or 'none'}; others have {d.usual or 'none'}")
            for d in differences
        ]
        rows += [style("Hosts that differ from the rest", bold=True), *_columns(cells), ""]
    return "\n".join([*rows, totals(report)])


def ladders(report: Report) -> str:
    rows = []
    # Hosts that differ only in how long their checks took share a section.
    untimed = [
        replace(h, checks=tuple(replace(check, seconds=0) for check in h.checks or ())) for h in report.hosts
    ]
    for host, names in grouped(untimed).items():
        broken = printable(f", first at {host.first_broken.name}") if host.first_broken else ""
        cells = [
            (check.outcome, check.rung, ": ".join(filter(None, (check.subject, check.detail))))
            for check in host.checks or ()
        ]
        rows += [heading(host, names) + broken, *_columns(cells), *_findings(host), *error_lines(host), ""]
    counts = Counter(check.outcome for host in report.hosts for check in host.checks or ())
    checks = ", ".join(f"{count} {outcome}" for outcome, count in counts.items())
    return "\n".join([*rows, totals(report) + (f". Checks: {checks}" if checks else "")])


def _names(hosts: Sequence[str]) -> str:
    more = len(hosts) - _MOST_NAMES
    return ", ".join(hosts[:_MOST_NAMES]) + (f" and {more} more" if more > 0 else "")


def _components(host: HostReport) -> Iterator[str]:
    cells = []
    for component in host.components or ():
        cells += [
            (component.name, component.summary or "none"),
            *(("", f"  {line}") for line in component.details),
        ]
    return _columns(cells)


def _findings(host: HostReport) -> Iterator[str]:
    for finding in host.findings:
        yield f"  {style(finding.severity, fg=_COLOURS.get(finding.severity))} {style(finding.id, bold=True)}"
        yield from _wrapped(printable(finding.evidence), "    ", 4)
        # A command must stay on one line, to be copied.
        yield f"    Fix: {printable(finding.fix)}"


def _columns(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """The last column takes the rest of the line."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)][:-1]
    for *keys, text in rows:
        padded = [
            style(key.ljust(width), fg=_COLOURS.get(key)) for key, width in zip(keys, widths, strict=True)
        ]
        yield from _wrapped(printable(text), f"  {'  '.join(padded)}  ", sum(widths) + 2 * len(widths) + 2)


def _wrapped(text: str, start: str, indent: int) -> list[str]:
    width = max(40, shutil.get_terminal_size((1000, 0)).columns - indent)
    first, *rest = textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False) or [""]
    return [start + first, *(" " * indent + line for line in rest)]
