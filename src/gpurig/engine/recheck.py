"""Under the plain pyinfra command, an operation ends by probing the host again, as `gpurig apply` does."""

from collections.abc import Callable, Generator, Sequence

from pyinfra.api import operation

from gpurig.engine.session import Session, current
from gpurig.engine.steps import Resource, StepCommand, plan_commands
from gpurig.errors import GpurigError, HostError


@operation()
def converge_and_recheck(
    resources: Sequence[Resource], list_resources: Callable[[], Sequence[Resource]]
) -> Generator[StepCommand]:
    """Converge `resources`, then `list_resources()` until a round changes nothing.

    pyinfra resumes this generator only after a command has succeeded. A round that would repeat a change,
    and a finding of severity `error`, fail the host.
    """
    session = current()
    first_index = round_index = len(session.made)
    session.entering_operation()
    yield from plan_commands(session, resources)
    try:
        while len(session.made) > round_index:
            round_index = len(session.made)
            session.start_pass(look_again=True)
            commands = list(plan_commands(session, list_resources()))
            _check_no_repeats(session, commands, first_index)
            yield from commands
        if errors := [finding for finding in session.findings if finding.severity == "error"]:
            raise HostError(f"{errors[0].evidence} {errors[0].fix}")
    except GpurigError as error:
        yield StepCommand(session, error)


def _check_no_repeats(session: Session, commands: Sequence[StepCommand], first_index: int) -> None:
    applied = {(change.action, change.resource) for change in session.made[first_index:]}
    for step in (*command.steps for command in commands if isinstance(command.steps, list)):
        if step.listed and (step.change.action, step.change.resource) in applied:
            raise HostError(
                f"{step.change.resource} was changed, yet still differs: {step.change.reason}. "
                "Is something else changing it?"
            )
