"""A report as one page that needs no other file, and runs no script."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from statistics import median

from gpurig.report import SEVERITIES, Check, Finding, HostReport, Report, Timing, printable
from gpurig.templating import render

_WORST_FIRST = ("unreachable", "failed", "pending", "changed", "ok")
_RUNGS = ("cards", "driver", "stack", "nvcc", "kernel", "cudnn", "bazel", "shell", "environment", "numbers")


@dataclass(frozen=True)
class Cell:
    text: str
    kind: str = ""  # its class
    details: Sequence[str] = ()


@dataclass(frozen=True)
class Row:
    host: HostReport
    cells: Sequence[Cell]
    findings: dict[str, int]  # how many of each severity


@dataclass(frozen=True)
class Bars:
    label: str
    cpu: float
    gpu: float | None
    speed_up: float | None


@dataclass(frozen=True)
class Chart:
    title: str
    shown: Sequence[Bars]
    folded: Sequence[Bars]
    longest: float


def page(report: Report, title: str) -> str:
    differences = report.differences
    odd = {(host, difference.component) for difference in differences for host in difference.hosts}
    odd_hosts = {host for host, _ in odd}
    hosts = sorted(
        report.hosts, key=lambda host: (_WORST_FIRST.index(host.status), host.name not in odd_hosts)
    )
    columns = _columns(report)
    return render(
        "report.html",
        title=title,
        when=datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC"),
        total=len(hosts),
        counts=Counter(host.status for host in hosts),
        columns=columns,
        rows=[_row(host, columns, odd) for host in hosts],
        differences=differences,
        findings=_findings(hosts),
        charts=_charts(hosts),
        clean=printable,
    )


def _columns(report: Report) -> list[str]:
    rungs = {check.rung for host in report.hosts for check in host.checks or ()}
    components = dict.fromkeys(component.name for host in report.hosts for component in host.components or ())
    return [*components, *sorted(rungs, key=_RUNGS.index)]


def _row(host: HostReport, columns: Sequence[str], odd: set[tuple[str, str]]) -> Row:
    cells = {
        each.name: Cell(
            each.summary or "none",
            "odd" if (host.name, each.name) in odd else "" if each.summary else "none",
            each.details,
        )
        for each in host.components or ()
    }
    for rung in {check.rung for check in host.checks or ()}:
        cells[rung] = _rung([check for check in host.checks or () if check.rung == rung])
    counts = Counter(finding.severity for finding in host.findings)
    return Row(
        host,
        [cells.get(column, Cell("")) for column in columns],
        {s: counts[s] for s in SEVERITIES if counts[s]},
    )


def _rung(checks: Sequence[Check]) -> Cell:
    outcomes = Counter(check.outcome for check in checks)
    details = [
        f"{check.outcome}{f', {check.subject}' * bool(check.subject)}: {check.detail}" for check in checks
    ]
    if outcomes["failed"]:
        return Cell("failed", "failed", details)
    if outcomes["not run"]:
        # A rung that passed on the CPU and had no GPU to run on has not passed.
        return Cell(
            f"{outcomes['not run']} of {len(checks)} not run" if outcomes["passed"] else "not run",
            "none",
            details,
        )
    return Cell("passed", "ok", details)


def _findings(hosts: Sequence[HostReport]) -> list[tuple[Finding, list[str]]]:
    """Each once, with the hosts that have it."""
    found: dict[Finding, list[str]] = {}
    for host in hosts:
        failure = [Finding(host.status, "error", host.error, "")] if host.error else []
        for finding in (*failure, *host.findings):
            found.setdefault(finding, []).append(host.name)
    return sorted(found.items(), key=lambda item: SEVERITIES.index(item[0].severity))


def _charts(hosts: Sequence[HostReport]) -> list[Chart]:
    groups: dict[str, list[tuple[str, Timing]]] = {}
    for host in hosts:
        for timing in host.timings or ():
            groups.setdefault(f"{timing.framework} in {timing.env}: {timing.operation}", []).append(
                (host.name, timing)
            )
    return [_chart(title, timings) for title, timings in groups.items()]


def _chart(title: str, timings: Sequence[tuple[str, Timing]], most: int = 5) -> Chart:
    """The slowest GPUs come first. Where there are many, their median does, and the rest is folded away."""
    bars = [
        Bars(f"{host}, {t.gpu}" if t.gpu else host, t.cpu_seconds, t.gpu_seconds, t.speed_up)
        for host, t in timings
    ]
    bars.sort(key=lambda each: -(each.gpu or 0))
    longest = max(max(each.cpu, each.gpu or 0) for each in bars) or 1
    if len(bars) <= most + 1:
        return Chart(title, bars, (), longest)
    alike = [each for each in bars if each.gpu] or bars
    cpu, gpu = median(each.cpu for each in alike), median(each.gpu or 0 for each in alike)
    middle = Bars(f"median of {len(alike)}", cpu, gpu or None, round(cpu / gpu, 1) if gpu else None)
    return Chart(title, [middle, *bars[:most]], bars[most:], longest)
