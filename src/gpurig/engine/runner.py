"""Runs a deploy on a fleet. Each host advances by itself; they meet only to ask for approval."""

import logging
import resource
import time
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import gevent
from gevent.event import AsyncResult
from gevent.lock import BoundedSemaphore
from pyinfra.api import Config, Host, Inventory, State
from pyinfra.api.exceptions import PyinfraError
from pyinfra.api.operations import run_host_op
from pyinfra.connectors.ssh import SSHConnector
from pyinfra.context import ctx_host, ctx_inventory, ctx_state

from gpurig.engine.connector import OpenSshRules
from gpurig.engine.prompts import Prompts
from gpurig.engine.rollout import Rollout
from gpurig.engine.session import Listener, Policy, Session
from gpurig.engine.steps import Step, StepCommand
from gpurig.engine.storage import HostStorage, SharedRun, check_claims
from gpurig.errors import Deferred, GpurigError, HostError, InputError, Unreachable
from gpurig.report import Change, Finding, HostReport, Report, Status
from gpurig.script import call

Deploy = Callable[[Host], object]
Approval = Callable[[Report], None]

# More handshakes at once only make each slower.
_HANDSHAKES = 64
_SLOW_HANDSHAKE = 2
_ROUNDS = 3
# An NFS client caches attributes for up to 60 seconds by default.
_ATTRIBUTE_CACHE_SECONDS = 65


@dataclass(frozen=True)
class Fleet:
    inventory: Inventory
    hosts: Sequence[Host]
    prompts: Prompts
    listener: Listener
    policy: Policy
    rollout: Rollout | None = None

    def plan(self, deploy: Deploy) -> Report:
        return self._run(deploy, None, lambda runs: _release(runs, False))

    def apply(self, deploy: Deploy, approve: Approval | None, check: Deploy | None = None) -> Report:
        """`check` follows a host's changes. Without `approve` or a rollout, each starts as soon as it can."""

        def direct(runs: Sequence[_HostRun]) -> None:
            if approve or self.rollout:
                plans = Report(tuple(run.plan.get() for run in runs))
                if approve and any(host.changes for host in plans.hosts):
                    approve(plans)
            if self.rollout:
                _release([run for run in runs if not run.plan.get().changes], True)
                _roll(self.rollout, [run for run in runs if run.plan.get().changes], bound=bool(approve))
            else:
                _release(runs, True)

        return self._run(deploy, check, direct)

    def _run(
        self, deploy: Deploy, check: Deploy | None, direct: Callable[[Sequence[_HostRun]], None]
    ) -> Report:
        _prepare_process()
        try:
            state = State(self.inventory, Config(), check_for_changes=False)
        except PyinfraError as error:
            raise InputError(f"The inventory is wrong: {error}") from None
        handshakes = BoundedSemaphore(_HANDSHAKES)
        sessions = [Session(host, self.prompts, self.listener, self.policy) for host in self.hosts]
        runs = [_HostRun(session, deploy, check) for session in sessions]
        shared_run = SharedRun()
        for run, session in zip(runs, sessions, strict=True):
            session.peers, session.closing, session.shared_run = sessions, {}, shared_run
            run.peers = runs
            run.use_openssh_rules(self.prompts)
        with ctx_state.use(state), ctx_inventory.use(self.inventory):
            greenlets = [gevent.spawn(run.converge, handshakes) for run in runs]
            try:
                direct(runs)
                return Report(tuple(greenlet.get() for greenlet in greenlets))
            finally:
                gevent.killall(greenlets, timeout=2)


@dataclass(frozen=True)
class _Turn:
    go: bool
    look_again: bool = False  # the plan may be hours old
    bound: bool = False  # to the plan that was approved
    why_not: Finding | None = None


def _release(runs: Sequence[_HostRun], go: bool) -> None:
    for run in runs:
        run.turn.set(_Turn(go))


def _roll(rollout: Rollout, runs: list[_HostRun], *, bound: bool) -> None:
    # These go first, or the canary would wait for them for ever.
    awaited = [run for run in runs if run.awaited]
    why_not = None
    for index, group in enumerate(rollout.groups([*dict.fromkeys([*awaited, *runs])], len(awaited))):
        for run in group:
            run.turn.set(_Turn(not why_not, index > 0, bound, why_not))
        reports: list[HostReport] = [run.outcome.get() for run in group]
        if not why_not and (
            bad := next((each for each in reports if each.status not in ("ok", "changed")), None)
        ):
            evidence = f"This host was left untouched, because {bad.name} is {bad.status}."
            why_not = Finding("rollout-stopped", "pending", evidence, "See to that host, and apply again.")


def _prepare_process() -> None:
    for name in ("pyinfra", "paramiko"):
        logging.getLogger(name).addHandler(logging.NullHandler())
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 8192)), hard))


class _HostRun:
    def __init__(self, session: Session, deploy: Deploy, check: Deploy | None) -> None:
        self.plan, self.turn, self.outcome = AsyncResult(), AsyncResult(), AsyncResult()
        self._session, self._host, self._deploy, self._check = session, session.host, deploy, check
        self.awaited = False
        self._has_unlisted_steps = False
        self.peers: Sequence[_HostRun] = ()
        # What this host expects of shared paths at its first snapshot. None if it has none, or has failed.
        self.storage = AsyncResult()
        self._writer: _HostRun | None = None  # the peer that changes a prefix which this host cannot write

    def use_openssh_rules(self, prompts: Prompts) -> None:
        if type(self._host.connector) is SSHConnector:
            connector = OpenSshRules(self._host.state, self._host)
            connector.prompts = prompts
            self._host.connector = connector

    def converge(self, handshakes: BoundedSemaphore) -> HostReport:
        session = self._session
        try:
            with ctx_host.use(self._host):
                self._connect(handshakes)
                operations, steps = self._survey()
                self.awaited = any(step.awaited for step in steps)
                self._agree_on_shared_paths()
                self.plan.set(report := self._report([step.change for step in steps]))
                turn: _Turn = self.turn.get() if steps or self._has_unlisted_steps else _Turn(False)
                if turn.go:
                    if self._writer:
                        self._writer.outcome.get()
                    if turn.look_again or self._writer:
                        operations = self._same_again(steps, turn.bound)
                    self._apply(operations)
                    self._record_shared_paths()
                    self._close()
                    report = self._report(session.made)
                elif turn.why_not:
                    session.note(turn.why_not)
                    report = self._report(())
        except Deferred:
            report = self._report(session.made)
        except Exception as error:
            report = self._failure(error)
        finally:
            session.ended.set()
            if not self.storage.ready():
                self.storage.set(None)
            session.close()
            self._host.connector.disconnect()
        if not self.plan.ready():
            self.plan.set(report)
        session.listener.finished(report)
        self.outcome.set(report)
        return report

    def _connect(self, handshakes: BoundedSemaphore) -> None:
        """A host that is slow to answer gives up its place, so that it holds up no other."""
        handshakes.acquire()
        release = gevent.spawn_later(_SLOW_HANDSHAKE, handshakes.release)
        try:
            self._host.connect(raise_exceptions=True)
        finally:
            if not release.ready():
                release.kill(block=False)
                handshakes.release()

    def _agree_on_shared_paths(self) -> None:
        """A host with shared storage waits for all plans, so that a conflict is refused before any change."""
        storage = self._session.storage
        if not storage or not storage.is_shared:
            self.storage.set(None)
            return
        self.storage.set(storage)
        sharing: dict[_HostRun, HostStorage] = {
            run: other for run in self.peers if (other := run.storage.get())
        }
        check_claims(self._host.name, storage, {run._host.name: other for run, other in sharing.items()})
        if storage.check_earlier_runs:
            storage.check_earlier_runs({other.facts.host_name for other in sharing.values()})
        same_prefix = {run: other for run, other in sharing.items() if other.prefix_id == storage.prefix_id}
        writer = next((run for run, other in same_prefix.items() if other.writes_prefix_as_root), None)
        if writer is self and any(other.unwritable_path for other in same_prefix.values()):
            self.awaited = True
        if storage.unwritable_path:
            if not writer:
                raise storage.create_unwritable_error()
            self._writer = writer

    def _record_shared_paths(self) -> None:
        session, storage = self._session, self._session.storage
        if not storage or not storage.is_shared or not session.shell.locked:
            return
        if storage.owner == "root" and storage.prefix_id and not storage.is_writable_by_root():
            return
        links = [(call("link_shared_journal", backups), user) for user, backups in sorted(storage.journals)]
        for answer in session.shell.run_all(links):
            answer.or_fail("link the shared undo journal")
        if storage.record_claims and storage.claims:
            storage.record_claims()

    def _same_again(self, planned: list[Step], bound: bool) -> list[str]:
        operations, steps = self._survey()
        if self._session.storage and self._session.storage.unwritable_path:
            raise self._session.storage.create_unwritable_error()
        if bound and (more := {step.doing for step in steps} - {step.doing for step in planned}):
            raise HostError(f"The host has changed since its plan, which did not {min(more)}. Apply again.")
        return operations

    def _close(self) -> None:
        session = self._session
        if self._check:
            self._check(self._host)
        if all(finding.severity != "error" for finding in session.findings):
            for close in (session.closing or {}).values():
                close()

    def _survey(self) -> tuple[list[str], list[Step]]:
        """Queues the deploy and asks each operation what it would do."""
        host, state = self._host, self._host.state
        self._session.start_pass(look_again=True)
        queued = len(host.op_hash_order)
        self._deploy(host)
        operations, steps = host.op_hash_order[queued:], []
        for operation in operations:
            for command in state.get_op_data_for_host(host, operation).command_generator():
                assert isinstance(command, StepCommand)
                if isinstance(command.steps, GpurigError):
                    raise command.steps
                steps += [step for step in command.steps if step.listed]
                self._has_unlisted_steps |= any(not step.listed for step in command.steps)
        return operations, steps

    def _apply(self, operations: list[str]) -> None:
        session = self._session
        # An installed environment can reveal that it needs one more toolkit, hence the rounds.
        for _ in range(_ROUNDS):
            session.start_pass(look_again=False)
            for operation in operations:
                if not run_host_op(self._host.state, self._host, operation):
                    raise session.error or HostError("An operation failed.")
            operations, steps = self._survey_after_changes()
            if not (left := [step.change for step in steps if not step.closing]):
                return
            if any(change in session.made for change in left):
                break
        raise HostError(
            "The changes were made, yet the host still differs. Is something else changing it?\n"
            + "\n".join(f"  {change.resource}: {change.reason}" for change in left)
        )

    def _survey_after_changes(self) -> tuple[list[str], list[Step]]:
        """On shared storage, cached attributes can hide for a while what another host has written."""
        session, deadline = self._session, time.monotonic() + _ATTRIBUTE_CACHE_SECONDS
        while True:
            operations, steps = self._survey()
            facts = session.storage.facts if session.storage else None
            repeated = [step.change for step in steps if not step.closing and step.change in session.made]
            is_stale = facts and any(facts.get_shared_id(change.resource) for change in repeated)
            if not is_stale or time.monotonic() > deadline:
                return operations, steps
            gevent.sleep(2)

    def _report(self, changes: Sequence[Change]) -> HostReport:
        session = self._session
        severities = {finding.severity for finding in session.findings}
        status: Status = "pending" if "pending" in severities else "changed" if changes else "ok"
        status = "failed" if "error" in severities else status
        return HostReport(self._host.name, status, tuple(changes), tuple(session.findings), session.choices)

    def _failure(self, error: Exception) -> HostReport:
        message = str(error)
        if not isinstance(error, GpurigError):
            message = "This is a bug in gpurig; please report it.\n" + traceback.format_exc(limit=-6)
        return replace(
            self._report(self._session.made),
            status="unreachable" if isinstance(error, Unreachable) else "failed",
            error=message,
            refused=isinstance(error, InputError) and not self._session.made,
        )
