"""A host's record of one run. Anyone on the host may read it, so its URLs are redacted."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import ValidationError

from gpurig.errors import HostError
from gpurig.facts.probe import Probe
from gpurig.stack.tables import Table


class FormerDriver(Table):
    version: str  # "none": there was no driver
    modules: Literal["auto", "open", "proprietary"] = "auto"
    source: Literal["distro", "repo", "nvidia"] | None = None


class Record(Table):
    """`probe_latest_runs` depends on the order of `format`, `prefix` and `changes`."""

    format: Literal[1, 2] = 2
    command: Literal["apply", "rollback", "remove"]
    by: str
    prefix: str
    changes: tuple[str, ...] = ()
    digest: str = ""  # equal for runs of one stack and lock
    stack: dict[str, Any] | None = None  # of an apply, or the one that a rollback restores
    journals: tuple[tuple[str, str], ...] = ()  # each user, and the directory of their backups
    driver: FormerDriver | None = None  # what this run replaced
    # Since format 2:
    components: tuple[str, ...] = ()  # the names of the deploys that applied the stack
    trees: dict[str, str] = {}  # noqa: RUF012 - pydantic copies it. Each managed directory, and its key.
    invocation: str = ""  # of a rollback: equal for all hosts of one command
    returns_to: int | None = None  # for a rollback, the number of the apply that it restores
    keeps_shared: bool = False  # a remove left the driver and the packages to another prefix


@dataclass(frozen=True)
class Entry:
    workdir: str
    number: int  # the host's clock at its start, in seconds
    state: Literal["unfinished", "done", "undone"]
    record: Record

    @property
    def started_at(self) -> datetime:
        return datetime.fromtimestamp(self.number, UTC)

    @property
    def record_path(self) -> str:
        return f"{self.workdir}/history/{self.number}.json"


class _RecordsProbe(Probe[list[Entry]]):
    about = "the history"

    def read(self, output: str) -> list[Entry]:
        entries = {}
        for line in filter(None, output.split("\n")):
            workdir, number, state_name, text = line.split("\t", 3)
            path = f"{workdir}/history/{number}.json"
            state: Any = state_name
            try:
                if (version := json.loads(text)["format"]) not in (1, 2):
                    raise HostError(f"{path} has format {version}, which takes a newer gpurig.")
                entries[path] = Entry(workdir, int(number), state, Record.model_validate_json(text))
            except ValidationError, ValueError, KeyError, TypeError:
                raise HostError(f"{path} is damaged. Restore it, or delete it.") from None
        return sorted(entries.values(), key=lambda entry: entry.number)


@dataclass(frozen=True)
class HistoryProbe(_RecordsProbe):
    """The runs in `workdirs` and in the user's own prefixes, oldest first."""

    workdirs: tuple[str, ...]

    function = "probe_history"


@dataclass(frozen=True)
class LatestRunsProbe(_RecordsProbe):
    """The latest active run of `prefix`. If the newest record has format 1, all runs in `workdir`."""

    workdir: str
    prefix: str

    function = "probe_latest_runs"

    @property
    def arguments(self) -> list[str | int]:
        return [self.workdir, json.dumps(self.prefix, ensure_ascii=False)]


@dataclass(frozen=True)
class JobRunningProbe(Probe[bool]):
    jobs_directory: str

    function = "probe_job_running"

    def read(self, output: str) -> bool:
        return bool(output)


def filter_active_runs(entries: Sequence[Entry], prefix: str | None = None) -> list[Entry]:
    """Return the runs that installed a stack, in `prefix` if given, and have not been undone."""
    return [
        entry
        for entry in entries
        if entry.record.digest and entry.state != "undone" and prefix in (None, entry.record.prefix)
    ]


def find_rollback_target(entries: Sequence[Entry], invocation: str) -> Entry | None:
    """Return the latest finished run of another stack than the latest run's.

    If the latest run is a rollback that is unfinished, or that another host of this `invocation` made in a
    shared history, return a run of that rollback's stack, so that it does not go back twice.
    """
    runs = filter_active_runs(entries)
    finished_runs = [run for run in reversed(runs) if run.state == "done"]
    if not finished_runs:
        return None
    latest = runs[-1]
    is_resumed = latest.record.command == "rollback" and (
        latest.state == "unfinished" or latest.record.invocation == invocation
    )
    return next(
        (run for run in finished_runs if (run.record.digest == latest.record.digest) == is_resumed), None
    )
