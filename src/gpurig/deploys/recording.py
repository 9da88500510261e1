"""Writes a run into the host's history, and makes its changes leave a journal."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from gpurig.deploys.driver_set import NAME as DRIVER
from gpurig.deploys.driver_state import state_of
from gpurig.deploys.run_state import (
    RunState,
    convert_strings,
    describe_stack,
    format_state_write,
    read_installed_versions,
    redact_record,
)
from gpurig.deploys.site import ROOT, Site, home_of
from gpurig.engine.session import Session, current
from gpurig.engine.shell import Shell
from gpurig.engine.steps import Frame, Resource, Step
from gpurig.facts.history import (
    Entry,
    FormerDriver,
    JobRunningProbe,
    LatestRunsProbe,
    Record,
    filter_active_runs,
)
from gpurig.onhost.urls import strip_credentials
from gpurig.operations.jobs import Job
from gpurig.operations.trees import Tree, key_of
from gpurig.report import Change
from gpurig.script import call, lines

_CHANGE = Change("the history", "write", "")


@dataclass(frozen=True, eq=False)
class Installation:
    """A stack as it is being installed on one host."""

    site: Site
    trees: tuple[Tree, ...]
    state: RunState  # its versions are read from the host when the run finishes

    @property
    def journals(self) -> tuple[tuple[str, str], ...]:
        site = self.site
        owners = [site.owner, *([ROOT] if site.privileged else []), *map(home_of, site.users)]
        return tuple(dict.fromkeys((owner.user, owner.backups) for owner in owners))


@dataclass(frozen=True, eq=False)
class Applied(Frame):
    """Records an apply of the deploy named `component`."""

    site: Site
    component: str
    trees: tuple[Tree, ...]

    def probes(self) -> list[LatestRunsProbe]:
        return [LatestRunsProbe(current().workdir, self.site.prefix)]

    def around(self, session: Session, steps: list[Step]) -> list[Step]:
        site, entries = self.site, session.observe(self.probes()[0])
        latest = next(reversed(filter_active_runs(entries, site.prefix)), None)
        migration = list(plan_record_redaction(session, entries))
        latest = None if session.run_number else latest
        # The job of an interrupted run can finish by itself, which leaves nothing to do but record that.
        was_interrupted = latest is not None and latest.state == "unfinished"
        has_changes = any(step.listed for step in steps)
        if not (has_changes or was_interrupted or (latest and self._is_unrecorded(session, latest.record))):
            return [*migration, *steps]
        installation = Installation(site, self.trees, describe_stack(site.stack))
        replaces_driver = any(step.change.resource == DRIVER for step in steps)
        record = Record(
            command="apply",
            by=session.operator,
            prefix=site.prefix,
            digest=self._compute_digest(installation.state),
            stack=installation.state.stack,
            journals=installation.journals,
            driver=self._get_former_driver(session) if replaces_driver else None,
            components=(self.component,),
            trees=get_tree_keys(self.trees),
        )
        return [*migration, *add_recording(session, record, steps, lambda: installation)]

    def _is_unrecorded(self, session: Session, latest: Record) -> bool:
        """Whether the host has this stack already, although the `latest` record is of another.

        A stack can be a subset of the one before, and another host can have changed a shared prefix. Under
        the `pyinfra` command, each deploy has a subset of the trees, so they are not compared.
        """
        if session.closing is None or latest.format == 1 or latest.trees == get_tree_keys(self.trees):
            return False
        return latest.digest != self._compute_digest(describe_stack(self.site.stack))

    def _compute_digest(self, state: RunState) -> str:
        return key_of(state.stack, self.site.locked and self.site.locked.pins)

    def _get_former_driver(self, session: Session) -> FormerDriver:
        state = state_of(session, self.site)
        found = {"version": state.version or "none", "modules": state.modules or "auto"}
        return FormerDriver.model_validate(found | {"source": state.files.method if state.version else None})


def get_tree_keys(trees: Sequence[Tree]) -> dict[str, str]:
    return {tree.name: tree.key for tree in trees}


def add_recording(
    session: Session,
    record: Record,
    steps: Sequence[Step],
    get_installation: Callable[[], Installation] | None,
) -> list[Step]:
    """Return `steps` between those that write `record` and mark it as done.

    The record comes first, so that a run that fails can be undone too. With `get_installation`, the changes
    are journaled, and the resolved state is stored at the end.
    """
    user, changes = session.workdir_user, tuple(step.doing for step in steps if step.listed)
    record = redact_record(record.model_copy(update={"changes": changes}))
    return [
        _Start(_CHANGE, "", user, record, listed=False),
        *steps,
        _Finish(_CHANGE, "", user, get_installation, listed=False, closing=True),
    ]


def plan_record_redaction(session: Session, entries: Sequence[Entry]) -> Iterator[Step]:
    """Move the stack of each format 1 record that holds secrets to its private state file."""
    for entry in entries:
        record = entry.record
        if (
            record.format == 1
            and entry.workdir == session.workdir
            and (redacted := redact_record(record)) != record
        ):
            state = RunState(stack=convert_strings(record.stack or {}, strip_credentials))
            script = lines(
                format_state_write(entry.workdir, entry.number, state),
                call("write_record", entry.record_path, redacted.model_dump_json(exclude_unset=True)),
            )
            yield Step(Change(entry.record_path, "redact", ""), script, session.workdir_user, listed=False)


class JobBarrier(Resource):
    """Waits for a job that an interrupted command left running, because it can still change the host."""

    def probes(self) -> list[JobRunningProbe]:
        return [JobRunningProbe(current().get_host_path("jobs"))]

    def steps(self, session: Session) -> Iterator[Step]:
        if session.observe(self.probes()[0]):
            yield Job(Change("the interrupted run", "wait for", ""), ":", session.workdir_user, listed=False)


@dataclass(frozen=True)
class _Start(Step):
    record: Record = field(compare=False)

    def run(self, session: Session, shell: Shell) -> None:
        if session.run_number:
            return
        script = call("start_run", session.workdir, self.record.model_dump_json(), shell.login.home)
        session.run_number = shell.run(script, self.user).or_fail(self.doing).strip()
        if self.record.journals:
            session.define(f"generation={int(session.run_number)}")


@dataclass(frozen=True)
class _Finish(Step):
    get_installation: Callable[[], Installation] | None = field(compare=False)

    def run(self, session: Session, shell: Shell) -> None:
        assert session.run_number
        script = call("touch", f"{session.workdir}/history/{session.run_number}.done")
        if self.get_installation:
            installation = self.get_installation()
            versions = read_installed_versions(shell, installation.site, installation.trees)
            state = installation.state.model_copy(update={"versions": versions})
            script = lines(format_state_write(session.workdir, session.run_number, state), script)
        shell.run(script, self.user).or_fail(self.doing)
        session.run_number = None
