"""What gpurig's operations share on one host: its shell, and one snapshot of its state."""

import getpass
import os
import socket
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Protocol, cast

from gevent.event import Event
from pyinfra import logger
from pyinfra.api import BaseStateCallback, Host, State
from pyinfra.api.exceptions import ConnectError
from pyinfra.connectors.local import LocalConnector
from pyinfra.context import ctx_host

from gpurig.engine.prompts import Prompts
from gpurig.engine.shell import Answer, Shell
from gpurig.engine.storage import HostStorage, SharedRun
from gpurig.engine.streams import start_sh
from gpurig.errors import GpurigError, Unreachable
from gpurig.facts.probe import Probe, script_of
from gpurig.report import Change, Finding, HostReport, printable
from gpurig.resolve.target import Choice
from gpurig.sources.download import Download

Preparation = Callable[["Session", Shell], None]

SYSTEM_WORKDIR = "/var/lib/gpurig"


@dataclass(frozen=True)
class Policy:
    """How far a run may disturb a host."""

    reboot: bool = False
    wait: int = 0  # seconds that a disruptive step waits for the GPUs to be idle
    scheduler: str = "auto"  # "auto": Slurm where it runs; "none"; or the user's command
    # Run on a host's shell before its first change.
    preparations: tuple[Preparation, ...] = ()


class Listener(Protocol):
    """Told what each host is doing, as it happens."""

    def doing(self, host: str, what: str) -> None: ...
    def transferred(self, host: str, done: int, total: int) -> None: ...
    def noted(self, host: str, finding: Finding) -> None: ...
    def finished(self, report: HostReport) -> None: ...
    def paused(self) -> AbstractContextManager[object]:
        """Keeps off the terminal while the user is asked something."""


class PyinfraLog:
    """The listener under the plain pyinfra command."""

    def doing(self, host: str, what: str) -> None:
        logger.info("    [%s] %s", host, printable(what))

    def transferred(self, host: str, done: int, total: int) -> None:
        logger.debug("[%s] %d of %d bytes", host, done, total)

    def noted(self, host: str, finding: Finding) -> None:
        logger.warning("    [%s] %s", host, printable(f"{finding.evidence} {finding.fix}"))

    def finished(self, report: HostReport) -> None:
        logger.debug("[%s] %s", report.name, report.status)

    def paused(self) -> AbstractContextManager[object]:
        return nullcontext()


class Session:
    """Operations decide from the snapshot and from the changes before them, never from a half-changed
    host. Planning and applying therefore run the same code on the same input."""

    def __init__(self, host: Host, prompts: Prompts, listener: Listener, policy: Policy) -> None:
        self.host = host
        self.policy = policy
        self.peers: Sequence[Session] = (self,)  # all sessions of this run, in the inventory's order
        self.ended = Event()  # set once this host is finished, has failed or could not be reached
        self.listener = listener
        self.workdir, self.workdir_user = SYSTEM_WORKDIR, "root"
        self.storage: HostStorage | None = None  # None until a prefix has been looked at
        self.shared_run = SharedRun()  # one for all of `peers`
        self.earlier: list[Change] = []
        self.wanted_files: list[Download] = []  # of this pass's steps
        self.held = ExitStack()  # what ends with the connection
        self.made: list[Change] = []
        self.findings: list[Finding] = []
        self._lasting_findings: list[Finding] = []
        self.choices: tuple[Choice, ...] = ()
        self.error: GpurigError | None = None
        self.run_number: str | None = None  # in the host's history
        self.closing: dict[Change, Callable[[], None]] | None = None  # None: such steps are not put off
        self.fleet_notes: dict[str, Any] = {}  # on the run's first session, what all of them share
        self._definitions: list[str] = []
        self._prompts = prompts
        self._expected: dict[Probe[Any], None] = {}
        self._snapshot: dict[Probe[Any], Answer] = {}
        self._read: dict[Probe[Any], Any] = {}  # the answers that have been parsed
        self._operations_done: int | None = None
        host.connector_data["gpurig"] = self

    @cached_property
    def shell(self) -> Shell:
        return Shell(partial(start_sh, self.host))

    def shell_for(self, *users: str) -> Shell:
        """The shell, turned into root's if it must act as anyone but the SSH user."""
        if self.shell.user != "root" and set(users) - {self.shell.user}:
            self.shell.become_root(self._sudo_password)
        return self.shell

    def expect(self, probes: Iterable[Probe[Any]]) -> None:
        """Names probes ahead of need, so that they all travel in one round trip."""
        self._expected.update(dict.fromkeys(probes))

    def observe[T](self, probe: Probe[T]) -> T:
        if not (answer := self._answer_to(probe)):
            self.expect([probe])
            self._look_at([each for each in self._expected if not self._answer_to(each)])
            answer = self._snapshot[probe]
        if probe not in self._read:
            self._read[probe] = probe.read(answer.or_fail(f"read {probe.subject}"))
        return cast(T, self._read[probe])

    def _look_at(self, due: list[Probe[Any]]) -> None:
        shell = self.shell_for(*(each.user or self.shell.login.user for each in due))
        calls: dict[tuple[object, str], list[Probe[Any]]] = {}
        for each in sorted(due, key=lambda probe: probe.walks):
            call = type(each) if each.shares_call else each, self.get_probe_user(each)
            calls.setdefault(call, []).append(each)
        requests = [(script_of(probes), user) for (_, user), probes in calls.items()]
        answers = shell.run_all(requests, together_from=sum(not probes[0].walks for probes in calls.values()))
        for probes, answer in zip(calls.values(), answers, strict=True):
            self._snapshot.update(dict.fromkeys(probes, answer))

    def get_probe_user(self, probe: Probe[Any]) -> str:
        """Whoever the shell is may run a probe that names no user, but root can be squashed on a mount."""
        storage = self.storage
        if probe.user or not storage or self.shell.user != "root" or not storage.prefix_id:
            return probe.user or self.shell.user
        reads_prefix = any(str(argument).startswith(storage.prefix) for argument in probe.arguments)
        return storage.owner if reads_prefix else "root"

    def _answer_to(self, probe: Probe[Any]) -> Answer | None:
        return self._snapshot.get(probe) or self._snapshot.get(
            replace(probe, user=probe.user or self.shell.user)
        )

    def look_again[T](self, probe: Probe[T]) -> T:
        """What is so now. The snapshot stays as it was."""
        shell = self.shell_for(probe.user or self.shell.login.user)
        return probe.read(
            shell.run(script_of([probe]), self.get_probe_user(probe)).or_fail(f"read {probe.subject}")
        )

    def note(self, finding: Finding) -> None:
        if finding not in self.findings:
            self.findings.append(finding)
            self.listener.noted(self.host.name, finding)

    def add_lasting_finding(self, finding: Finding) -> None:
        """Report what a step did. Unlike a finding about the host's state, it outlives a new snapshot."""
        self._lasting_findings.append(finding)
        self.note(finding)

    def transferred(self, done: int, total: int) -> None:
        self.listener.transferred(self.host.name, done, total)

    def doing(self, what: str) -> None:
        self.listener.doing(self.host.name, what)

    def changing(self, path: str) -> Change | None:
        """The latest change of this pass to the path, or to something in it."""
        inside = (change for change in reversed(self.earlier) if f"{change.resource}/".startswith(f"{path}/"))
        return next(inside, None)

    def start_pass(self, *, look_again: bool) -> None:
        self.earlier.clear()
        self.wanted_files.clear()
        if look_again:
            self._snapshot.clear()
            self._read.clear()
            self.findings[:] = self._lasting_findings

    def entering_operation(self) -> None:
        """Drops the snapshot if anything but gpurig can have changed the host since it was taken."""
        state = self.host.state
        if self.host.executing_op_hash is None:
            return
        done = state.get_results_for_host(self.host).ops
        if done != self._operations_done:
            untouched = self._operations_done is None and done == 0 and not state.should_check_for_changes()
            self.start_pass(look_again=not untouched)
        self._operations_done = done + 1

    def prepare_to_change(self, user: str) -> Shell:
        shell = self.shell_for(user, self.workdir_user)
        shell.load("operations", "platforms", "deploys")
        if not shell.locked:
            shell.lock(self.get_host_path("lock"), self.operator)
            if self.storage and self.storage.is_shared:
                shell.define(f"shared_run={self.shared_run.id}")
            shell.define(*self._definitions)
            for prepare in self.policy.preparations:
                prepare(self, shell)
        return shell

    def get_host_path(self, name: str) -> str:
        """Return the path of this host's own `name` in `workdir`, which other hosts may share."""
        path, storage = f"{self.workdir}/{name}", self.storage
        if storage and self.workdir != SYSTEM_WORKDIR and storage.facts.get_shared_id(path):
            return f"{path}.{storage.facts.host_name}"
        return path

    def define(self, text: str) -> None:
        """Shell text that every later script of this run starts with, also after a reboot."""
        self._definitions.append(text)
        self.shell.define(text)

    @property
    def operator(self) -> str:
        return printable(f"{os.environ.get('SUDO_USER') or getpass.getuser()}@{socket.gethostname()}")

    @property
    def is_local(self) -> bool:
        return isinstance(self.host.connector, LocalConnector)

    def close(self) -> None:
        self.held.close()
        if shell := vars(self).pop("shell", None):
            shell.close()

    def reconnect(self) -> None:
        self.close()
        self.host.connector.disconnect()
        try:
            self.host.connector.connect()
        except ConnectError as error:
            raise Unreachable(str(error)) from None

    def _sudo_password(self) -> str | None:
        given = (
            (self.host.current_deploy_kwargs and self.host.current_deploy_kwargs.get("_sudo_password"))
            or self.host.data.get("_sudo_password")
            or self.host.state.config.SUDO_PASSWORD
        )
        question = f"sudo password for {self.shell.login.user}: "
        return str(given) if given else self._prompts.secret(question, "GPURIG_SUDO_PASSWORD")


class _CloseSessions(BaseStateCallback):
    @staticmethod
    def host_disconnect(state: State, host: Host) -> None:
        if session := host.connector_data.pop("gpurig", None):
            session.close()


_PYINFRA_PROMPTS = Prompts()


def current() -> Session:
    """The session of the host that pyinfra is working on."""
    host: Host = ctx_host.get()
    if "gpurig" not in host.connector_data:
        policy = Policy(
            host.data.get("reboot") in (True, "true"),
            int(host.data.get("wait") or 0),
            host.data.get("scheduler") or "auto",
        )
        Session(host, _PYINFRA_PROMPTS, PyinfraLog(), policy)
        if not any(isinstance(handler, _CloseSessions) for handler in host.state.callback_handlers):
            host.state.add_callback_handler(_CloseSessions())
    session: Session = host.connector_data["gpurig"]
    return session
