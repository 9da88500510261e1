"""`logs` and `cancel`, from Python."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

from pyinfra.api import Host

from gpurig.commands.runs import Options, fleet_of
from gpurig.engine.session import SYSTEM_WORKDIR, Session, current
from gpurig.errors import HostError
from gpurig.facts.probe import Probe, fields
from gpurig.report import Change, Finding, Report
from gpurig.script import call


@dataclass(frozen=True)
class SeenJob:
    running: bool
    started: int
    folder: str
    name: str
    owner: str


@dataclass(frozen=True)
class JobsProbe(Probe[SeenJob | None]):
    """The job that runs, or else the one that was started last."""

    folder: str
    about = "the list of jobs"
    function = "probe_jobs"

    def read(self, output: str) -> SeenJob | None:
        jobs = [
            SeenJob(
                "running" in one,
                int(one["started"]),
                f"{one['folder']}/{one['name']}",
                one["name"],
                one["owner"],
            )
            for one in map(fields, output.split("\n\n"))
            if "folder" in one
        ]
        return max(jobs, key=lambda job: (job.running, job.started), default=None)


def logs(
    hosts: str | Path,
    show: Callable[[str, str], None],
    *,
    follow: bool = True,
    lines: int | None = None,
    **options: Unpack[Options],
) -> Report:
    """Calls `show(host, line)` for the log of each host's job, to its end. A failed job fails its host."""

    def look(host: Host) -> None:
        session = current()
        if not (job := _latest(session)):
            session.note(Finding("no-job", "info", "No job has run here.", ""))
        elif (status := _read(session, job, lambda line: show(host.name, line), follow, lines)) == "running":
            session.note(Finding("job-running", "info", f"The job {job.name} is running.", ""))
        elif status == "0":
            session.note(Finding("job-finished", "info", f"The job {job.name} has finished.", ""))
        else:
            how = {"lost": "was killed", "cancelled": "was cancelled"}.get(status, "failed")
            session.note(
                Finding("job-failed", "error", f"The job {job.name} {how}.", "Apply again to resume.")
            )

    return fleet_of(hosts, options).plan(look)


def cancel(hosts: str | Path, **options: Unpack[Options]) -> Report:
    """Ends each host's running job, with all its processes. What it has built so far stays."""
    ended: dict[str, Change] = {}

    def end(host: Host) -> None:
        session = current()
        job, outcome = _latest(session), "ended"
        if job and job.running:
            outcome = _ask(session, job, call("job_cancel", job.folder), "cancel").strip()
            if outcome == "refused":
                raise HostError(
                    f"The job {job.name} is at a point where ending it could leave the host broken. "
                    "Wait for it; `gpurig logs` follows it."
                )
            if outcome == "cancelled":
                ended[host.name] = Change(job.name, "cancel", "it was running")
        if outcome == "ended":
            session.note(Finding("no-job", "info", "No job is running.", ""))

    report = fleet_of(hosts, options).plan(end)
    return Report(
        tuple(
            replace(host, status="changed", changes=(ended[host.name],)) if host.name in ended else host
            for host in report.hosts
        )
    )


def _latest(session: Session) -> SeenJob | None:
    session.shell.load("operations", "commands")
    return session.observe(JobsProbe(f"{SYSTEM_WORKDIR}/jobs"))


def _ask(session: Session, job: SeenJob, script: str, verb: str = "read the log of") -> str:
    return session.shell_for(job.owner).run(script, job.owner).or_fail(f"{verb} {job.name}")


def _read(session: Session, job: SeenJob, show: Callable[[str], None], follow: bool, last: int | None) -> str:
    """Returns the job's status."""
    offset = "0" if last is None else _ask(session, job, call("job_log_start", job.folder, last)).strip()
    unfinished = ""
    while True:
        answer = _ask(session, job, call("job_log", job.folder, offset, "0.5" if follow else "0"))
        header, _, text = answer.partition("\n")
        status, offset = header.split()
        *whole, unfinished = (unfinished + text).split("\n")
        done = status != "more" and not (follow and status == "running")
        for line in [*whole, unfinished] if done and unfinished else whole:
            if line != "gpurig-no-cancel":
                # A progress bar draws itself anew after each carriage return.
                show(line.rstrip("\r").rpartition("\r")[2])
        if done:
            return status
