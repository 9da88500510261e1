"""Steps that would end or break running work wait for it, and keep the scheduler from starting more."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from gpurig.engine.session import Session, current
from gpurig.engine.shell import Shell
from gpurig.engine.steps import Frame, Step
from gpurig.errors import Deferred
from gpurig.facts.drivers import GpuUsersProbe
from gpurig.facts.paths import PathProbe
from gpurig.facts.probe import Probe
from gpurig.fleet.containers import GpuContainers, GpuContainersProbe
from gpurig.fleet.schedulers import Scheduler, scheduler_of
from gpurig.report import Change, Finding
from gpurig.script import call

_CONTAINERS = GpuContainersProbe(user="root")
_DRAINED = Finding(
    "node-drained", "warning", "The scheduler starts no jobs here.", "The next run that succeeds resumes it."
)


@dataclass(frozen=True)
class Courtesy(Frame):
    def around(self, session: Session, steps: list[Step]) -> list[Step]:
        user = session.workdir_user
        if any(step.reloads_systemd for step in steps):
            session.shell.load("fleet")
        session.expect(*_list_probes(step, user) for step in steps)
        for step in steps:
            if (work := _list_affected_work(step, user, session.observe)) and not session.policy.wait:
                session.note(_in_use(work))
        disturbing = [step for step in steps if _is_disruptive(session, step)]
        drained = session.observe(drain_mark(session)).kind
        scheduler = scheduler_of(session) if disturbing or drained else None
        first = steps.index(disturbing[0]) if disturbing else 0
        steps = [_WhenIdle(s.change, s.script, s.user, s) if _list_probes(s, user) else s for s in steps]
        if not scheduler:
            return steps
        if disturbing:
            change = Change(scheduler.name, "drain", f"jobs must end before gpurig can {disturbing[0].doing}")
            steps.insert(first, _Drain(change, "", user, scheduler, bool(drained)))
        if scheduler.held_by_another:
            return steps
        if any(finding.severity == "pending" for finding in session.findings):
            if drained:
                session.note(_DRAINED)
            return steps
        return [
            *steps,
            _Resume(Change(scheduler.name, "resume", "gpurig drained it"), "", user, scheduler, closing=True),
        ]

    def probes(self) -> list[PathProbe]:
        return [drain_mark(current())]


def drain_mark(session: Session) -> PathProbe:
    """It outlives a run that fails or stops for a reboot, and spares other runs a call to the scheduler."""
    return PathProbe(session.get_host_path("drained"), most_bytes=0)


def _list_probes(step: Step, user: str) -> list[Probe[Any]]:
    """Return the probes that find the work which `step` would break."""
    probes: list[Probe[Any]] = [] if step.disturbs is None else [GpuUsersProbe(step.disturbs, user=user)]
    return [*probes, _CONTAINERS] if step.reloads_systemd else probes


def _list_affected_work(step: Step, user: str, observe: Callable[[Probe[Any]], Any]) -> list[str]:
    results = map(observe, _list_probes(step, user))
    return [*(result.running if isinstance(result, GpuContainers) else result) for result in results]


def _is_disruptive(session: Session, step: Step) -> bool:
    if step.disturbs is not None or not step.reloads_systemd:
        return step.disturbs is not None
    containers = session.observe(_CONTAINERS)
    return containers.has_legacy_hook or bool(containers.running)


@dataclass(frozen=True)
class _WhenIdle(Step):
    step: Step

    def run(self, session: Session, shell: Shell) -> None:
        list_work = partial(_list_affected_work, self.step, session.workdir_user, session.look_again)
        if self.step.reloads_systemd:
            shell.load("fleet")  # After a reboot, the shell is a new one.
        if users := _wait_for(session, list_work):
            session.note(_in_use(users))
            raise Deferred(f"The GPUs are in use, so the run stopped before it would {self.doing}.")
        self.step.run(session, shell)


@dataclass(frozen=True)
class _Drain(Step):
    scheduler: Scheduler = field(compare=False)
    by_an_earlier_run: bool

    def run(self, session: Session, shell: Shell) -> None:
        scheduler = self.scheduler
        if not scheduler.held_by_another:
            shell.run(call("touch", drain_mark(session).path), self.user).or_fail(self.doing)
            scheduler.tell("drain")
        if jobs := _wait_for(session, lambda: scheduler.tell("jobs").splitlines()):
            # A cluster must not lose a node to a change that has not begun.
            if not self.by_an_earlier_run and not scheduler.held_by_another:
                _Resume(self.change, "", self.user, scheduler).run(session, shell)
            evidence = f"The scheduler still runs {_listed(jobs)} here, so the changes wait."
            session.note(
                Finding("jobs-running", "pending", evidence, "Apply again later, or with a longer --wait.")
            )
            raise Deferred(evidence)
        session.note(_DRAINED)


@dataclass(frozen=True)
class _Resume(Step):
    scheduler: Scheduler = field(compare=False)

    def run(self, session: Session, shell: Shell) -> None:
        self.scheduler.tell("resume")
        shell.run(call("rm", "-f", drain_mark(session).path), self.user).or_fail(self.doing)


def _wait_for(session: Session, running: Callable[[], list[str]]) -> list[str]:
    """Returns what still runs when the limit has passed."""
    deadline, said = time.monotonic() + session.policy.wait, None
    while (work := running()) and (left := deadline - time.monotonic()) > 0:
        if work != said:
            session.doing(f"wait for {_listed(said := work)}")
        time.sleep(min(left, 3))
        # This also renews the host's lock.
        session.shell.run(":", session.shell.user)
    return work


def _in_use(users: list[str]) -> Finding:
    evidence = (
        f"The GPUs are in use by {_listed(users)}, so what would disturb that waits, with all after it."
    )
    return Finding("gpu-in-use", "pending", evidence, "Apply again when they have ended, or add --wait.")


def _listed(work: list[str]) -> str:
    return ", ".join(work[:8]) + (f" and {len(work) - 8} more" if work[8:] else "")
