"""A report as text for a person."""

import shlex
import shutil
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from click import style

from gpurig.report import Change, HostReport, Report, printable
from gpurig.resolve.target import Choice

_COLOURS = {"ok": "green", "changed": "yellow", "pending": "magenta", "failed": "red", "unreachable": "red"}
_NEW_FILE_LINES = 8


def render(report: Report, *, planned: bool) -> str:
    rows = [*_section(host, names, planned) for host, names in grouped(report.hosts).items()]
    if planned and (
        licences := sorted({c.licence for host in report.hosts for c in host.changes if c.licence})
    ):
        rows += ["Applying this plan accepts these terms:", *(f"  {licence}" for licence in licences), ""]
    return "\n".join([*rows, totals(report, planned)])


def grouped(hosts: Iterable[HostReport]) -> dict[HostReport, list[str]]:
    """Hosts with the same outcome share one section."""
    alike: dict[HostReport, list[str]] = {}
    for host in hosts:
        alike.setdefault(replace(host, name=""), []).append(host.name)
    return alike


def totals(report: Report, planned: bool = False) -> str:
    counts = Counter(_status(host, planned) for host in report.hosts)
    total = f"{len(report.hosts)} host{'s' * (len(report.hosts) != 1)}"
    return f"{total}: {', '.join(f'{count} {status}' for status, count in counts.items())}"


def heading(host: HostReport, names: list[str], planned: bool = False) -> str:
    status = style(_status(host, planned), fg=_COLOURS[host.status])
    return f"{style(printable(', '.join(names)), bold=True)}: {status}"


def error_lines(host: HostReport) -> Iterator[str]:
    if host.error:
        yield f"  {style('error', fg='red')}: " + printable(host.error).replace("\n", "\n  ")


def columns(choices: Sequence[Choice], indent: str = "") -> Iterator[str]:
    """Plain columns: importing rich would take a good part of a run's time."""
    subjects = max((len(choice.subject) for choice in choices), default=0)
    values = max((len(choice.value) for choice in choices), default=0)
    margin = len(indent) + subjects + values + 4
    for choice in choices:
        reason = textwrap.wrap(
            printable("UNTESTED: " * choice.untested + choice.reason), max(40, _width() - margin)
        )
        value = style(
            printable(choice.value).ljust(values), bold=True, fg="yellow" if choice.untested else None
        )
        yield f"{indent}{printable(choice.subject).ljust(subjects)}  {value}  " + f"\n{' ' * margin}".join(
            reason
        )


def next_steps(report: Report, hosts: str, stack: str) -> Iterator[str]:
    """What to do with what an apply has newly put there."""
    new = dict.fromkeys(c.resource for host in report.hosts for c in host.changes if c.action == "create")
    if any(path.endswith("/etc/gpurig/profile.sh") for path in new):
        yield "Shells that start from now on find the stack."
    for path in new:
        if path.endswith("/bin/activate"):
            yield printable(f"To enter {path.split('/')[-3]}:  . {shlex.quote(path)}")
    if new:
        yield printable(f"To prove that it computes:  {shlex.join(['gpurig', 'verify', hosts, stack])}")


def _width() -> int:
    return shutil.get_terminal_size((1000, 0)).columns


def _status(host: HostReport, planned: bool) -> str:
    return "to change" if planned and host.changes and host.status in ("changed", "pending") else host.status


def _section(host: HostReport, names: list[str], planned: bool) -> Iterator[str]:
    yield heading(host, names, planned)
    if shown := [choice for choice in host.choices if (planned and host.changes) or choice.untested]:
        yield from columns(shown, "  ")
        yield from [""] * bool(host.changes)
    for change in host.changes:
        yield from _change(change, planned)
    for finding in host.findings:
        said = printable(f"{finding.evidence} {finding.fix}").strip()
        yield f"  {style(finding.severity, fg='magenta')}: {said}"
    yield from error_lines(host)
    yield ""


def _change(change: Change, planned: bool) -> Iterator[str]:
    line = f"  {style(f'{change.action:<8}', fg='yellow')}{printable(change.resource)}"
    reason, diff = printable(change.reason), printable(change.diff).splitlines()
    if not planned:
        yield line
        return
    if change.action == "create" and diff:
        diff = diff[1:]
        if len(diff) > _NEW_FILE_LINES:
            diff, reason = [], f"{len(diff)} new lines; --json shows them"
    reason = f"({reason}{f'; {change.download_bytes >> 20} MiB' * bool(change.download_bytes >> 20)})"
    fits = len(change.resource) + len(reason) + 11 <= min(_width(), 120)
    yield line + (" " if fits else "\n          ") + style(reason, dim=True)
    for row in diff:
        yield "          " + style(row, fg={"+": "green", "-": "red"}.get(row[:1], "cyan"))
