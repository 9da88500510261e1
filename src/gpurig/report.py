"""What a run says about each host: plain values, from which the tables and the JSON are made."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal

from gpurig.onhost.urls import redact_urls
from gpurig.resolve.target import Choice

Status = Literal["ok", "changed", "pending", "failed", "unreachable"]
Severity = Literal["error", "pending", "warning", "info"]  # pending: waits for a reboot or a person
Outcome = Literal["passed", "failed", "not run"]

SEVERITIES: tuple[Severity, ...] = ("error", "pending", "warning", "info")
APPLY = "Run `gpurig apply`."
_LISTS = ("changes", "findings", "choices", "components", "checks", "timings")


@dataclass(frozen=True)
class Change:
    resource: str
    action: str
    reason: str
    diff: str = ""
    licence: str = ""  # terms that making this change accepts
    download_bytes: int = 0


@dataclass(frozen=True)
class Finding:
    id: str
    severity: Severity
    evidence: str
    fix: str


@dataclass(frozen=True)
class Component:
    """One layer of a host, as `doctor` found it."""

    name: str
    summary: str  # what hosts are compared by; empty: there is none
    details: tuple[str, ...] = ()


@dataclass(frozen=True)
class Check:
    """One step of `verify`."""

    rung: str
    subject: str
    outcome: Outcome
    detail: str
    seconds: float = 0

    @property
    def name(self) -> str:
        return f"{self.rung}: {self.subject}" if self.subject else self.rung


@dataclass(frozen=True)
class Timing:
    env: str
    framework: str
    operation: str
    cpu_seconds: float
    gpu: str | None = None  # "GPU 0, Tesla T4"; None: it ran on the CPU alone
    gpu_seconds: float | None = None
    speed_up: float | None = None


@dataclass(frozen=True)
class Difference:
    """Hosts that agree with each other in one component, and not with the largest group."""

    component: str
    hosts: tuple[str, ...]
    value: str
    usual: str


@dataclass(frozen=True)
class HostReport:
    name: str
    status: Status
    changes: tuple[Change, ...] = ()
    findings: tuple[Finding, ...] = ()
    choices: tuple[Choice, ...] = ()
    error: str | None = None
    refused: bool = False  # the stack is wrong for this host, which was left untouched
    # None where the command does not look for them.
    components: tuple[Component, ...] | None = None
    checks: tuple[Check, ...] | None = None
    timings: tuple[Timing, ...] | None = None

    @property
    def first_broken(self) -> Check | None:
        return next((check for check in self.checks or () if check.outcome == "failed"), None)


@dataclass(frozen=True)
class Report:
    hosts: tuple[HostReport, ...]
    check: bool = False  # as `plan --check`: changes give exit status 3

    def exit_status(self, *, check: bool = False) -> int:
        statuses = {host.status for host in self.hosts}
        if all(host.refused for host in self.hosts):
            return 2
        if statuses & {"failed", "unreachable"}:
            return 1
        return 3 if "pending" in statuses or ((check or self.check) and "changed" in statuses) else 0

    @property
    def differences(self) -> list[Difference]:
        """Between groups of one size, the first host's counts as usual."""
        values: dict[str, dict[str, str]] = {}
        for host in self.hosts:
            for component in host.components or ():
                values.setdefault(component.name, {})[host.name] = component.summary
        found = []
        for name, by_host in values.items():
            usual, *others = (value for value, _ in Counter(by_host.values()).most_common())
            for value in others:
                hosts = tuple(host for host, own in by_host.items() if own == value)
                found.append(Difference(name, hosts, value, usual))
        return found

    def as_json(self) -> dict[str, Any]:
        document = {"hosts": [_host_as_json(host) for host in self.hosts]}
        if any(host.components is not None for host in self.hosts):
            document["differences"] = [_public(difference) for difference in self.differences]
        return document


def _host_as_json(host: HostReport) -> dict[str, Any]:
    lists = {name: getattr(host, name) for name in _LISTS}
    broken = {"first_broken": host.first_broken and host.first_broken.rung} if host.checks is not None else {}
    return {
        "name": host.name,
        "status": host.status,
        **{name: [_public(item) for item in items] for name, items in lists.items() if items is not None},
        **broken,
        "error": host.error and redact_urls(host.error),
    }


def printable(text: str) -> str:
    """Text from a stack or a host, with no credentials and nothing that a terminal would obey."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "\ufffd", redact_urls(text))


def _public(value: object) -> dict[str, Any]:
    return {key: redact_urls(item) if isinstance(item, str) else item for key, item in vars(value).items()}
