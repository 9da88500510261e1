"""Resources, the steps that converge them, and the pyinfra operation that runs both."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from itertools import groupby, zip_longest
from typing import Any

from pyinfra import logger
from pyinfra.api import Host, State, operation
from pyinfra.api.arguments import ConnectorArguments
from pyinfra.api.command import PyinfraCommand

from gpurig.engine.session import Session, current
from gpurig.engine.shell import Shell
from gpurig.errors import GpurigError
from gpurig.facts.probe import Probe
from gpurig.report import Change, printable

# Another host has changed a shared file since the plan.
CONFLICT_STATUS = 75


@dataclass(frozen=True)
class Step:
    """A change, and the quick script that makes and confirms it."""

    change: Change
    script: str
    user: str
    _: KW_ONLY
    # It can break running work: that which has files in these folders open, or, with none, all GPU work.
    disturbs: tuple[str, ...] | None = None
    # It runs systemctl, or a package manager whose scripts may. A reload takes the GPUs from containers.
    reloads_systemd: bool = False
    listed: bool = True  # False: bookkeeping, which no plan or report shows
    awaited: bool = False  # other hosts need what it makes
    closing: bool = False  # it waits until the host has passed its checks
    # Returns the steps that replace this one if its script exits with CONFLICT_STATUS.
    on_conflict: Callable[[], list[Step]] | None = field(default=None, compare=False)

    def run(self, session: Session, shell: Shell) -> None:
        answer = shell.run(self.script, self.user)
        if answer.status == CONFLICT_STATUS and self.on_conflict:
            for step in self.on_conflict():
                step.run(session, shell)
        else:
            answer.or_fail(self.doing)

    @property
    def doing(self) -> str:
        return f"{self.change.action} {self.change.resource}"


class Resource(ABC):
    """Something that should be so on a host."""

    @abstractmethod
    def steps(self, session: Session) -> Iterable[Step]:
        """What is to be done, judging by the session's snapshot. Nothing, if all is as it should be."""

    def probes(self) -> Iterable[Probe[Any]]:
        """What `steps` will look at. Naming it ahead saves round trips."""
        return ()

    def tools(self) -> Iterable[str]:
        """The commands that the host needs for this, beyond the usual ones."""
        return ()


class Frame(Resource):
    """Has no steps of its own, but puts some around those of all the others."""

    def steps(self, session: Session) -> Iterable[Step]:
        return ()

    @abstractmethod
    def around(self, session: Session, steps: list[Step]) -> list[Step]: ...


@dataclass(frozen=True)
class Refusal(Resource):
    """Fails this host, and only this host."""

    error: GpurigError

    def steps(self, session: Session) -> Iterable[Step]:
        raise self.error


class StepCommand(PyinfraCommand):
    """What pyinfra executes: a batch of steps, or the error that kept an operation from deciding."""

    def __init__(self, session: Session, steps: list[Step] | GpurigError) -> None:
        super().__init__()
        self.session, self.steps = session, steps

    def __repr__(self) -> str:
        steps = self.steps
        return printable(", ".join(step.doing for step in steps) if isinstance(steps, list) else str(steps))

    def execute(self, state: State, host: Host, connector_arguments: ConnectorArguments) -> bool:
        session, steps = self.session, self.steps
        try:
            if isinstance(steps, GpurigError):
                raise steps
            if steps[0].closing and session.closing is not None:
                session.closing[steps[0].change] = partial(perform, steps, session)
            else:
                perform(steps, session)
        except GpurigError as error:
            # Raising here would end the run for every host.
            session.error = error
            logger.error("%s%s", host.print_prefix, printable(str(error)))
            return False
        return True


def perform(steps: list[Step], session: Session) -> None:
    shell = session.prepare_to_change(steps[0].user)
    for step in steps:
        if step.listed:
            session.doing(step.doing)
    scripts = [(step.script, step.user) for step in steps]
    answers = shell.run_all(scripts, until_failure=True) if len(steps) > 1 else []
    for step, answer in zip_longest(steps, answers):
        if answer:
            answer.or_fail(step.doing)
        else:
            step.run(session, shell)
        session.made += [step.change] * step.listed


def _batches(steps: list[Step]) -> list[list[Step]]:
    """Neighbours that are nothing but a script, and have one user, share a round trip."""

    def get_batch_key(step: Step) -> object:
        return step.user if type(step) is Step and not (step.closing or step.on_conflict) else object()

    return [list(batch) for _, batch in groupby(steps, get_batch_key)]


@operation()
def converge(resources: Sequence[Resource]) -> Generator[StepCommand]:
    """One operation for a whole deploy: pyinfra spends more time on queueing one than a probe takes.

    Every step is decided before the first runs, so a host that is refused is untouched.
    """
    session = current()
    session.entering_operation()
    yield from plan_commands(session, resources)


def plan_commands(session: Session, resources: Sequence[Resource]) -> Generator[StepCommand]:
    session.expect(*resource.probes() for resource in resources)
    steps: list[Step] = []
    try:
        for resource in resources:
            # Two deploys of one run may want the same.
            new = [step for step in resource.steps(session) if step.change not in session.earlier]
            session.earlier += [step.change for step in new]
            steps += new
        for frame in (resource for resource in resources if isinstance(resource, Frame)):
            steps = frame.around(session, steps)
        if session.storage and session.closing is None:
            # Under the pyinfra command no runner compares hosts.
            session.storage.check_alone()
    except GpurigError as error:
        yield StepCommand(session, error)
    else:
        yield from (StepCommand(session, batch) for batch in _batches(steps))
