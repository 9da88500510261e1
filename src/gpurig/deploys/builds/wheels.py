"""A built wheel on a host. It is built there, or comes from another host or from the controller's store."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

from gevent.lock import RLock

from gpurig.deploys.builds.board import Member, Order, board_of
from gpurig.deploys.builds.probes import CpuProbe
from gpurig.deploys.builds.project import Project
from gpurig.deploys.builds.record import RECORD, Fit, Record, read_record
from gpurig.deploys.builds.store import Store
from gpurig.engine.second_login import second_shell
from gpurig.engine.session import Session
from gpurig.engine.shell import Shell
from gpurig.engine.steps import Step
from gpurig.errors import HostError, InputError, Unreachable
from gpurig.facts.paths import PathProbe, PathState
from gpurig.facts.probe import Probe
from gpurig.facts.receipts import Receipt
from gpurig.operations.downloads import Downloads
from gpurig.operations.jobs import Job
from gpurig.operations.trees import Recipe, Tree
from gpurig.script import call, lines

# One copy of a wheel at a time. And under the plain pyinfra command, where hosts do not meet, one build.
_TURNS: defaultdict[object, RLock] = defaultdict(RLock)
# A host's lock lapses unless its shell hears from the controller.
_RENEW_SECONDS = 20


@dataclass(frozen=True)
class Improvised(Step):
    """A change whose script can be written only when its time has come."""

    work: Callable[[Session, Shell], None]

    def run(self, session: Session, shell: Shell) -> None:
        self.work(session, shell)


@dataclass(frozen=True, kw_only=True)
class _Decided(Tree):
    why: tuple[str, str]
    fit: Fit

    def difference(self, session: Session, receipt: Receipt) -> tuple[str, str]:
        return self.why

    def script(self, header: str, recipe: Recipe) -> str:
        # A job skips a tree that has its header already, and the key is the same for every fit.
        return super().script(lines(header, f"fit {self.fit}"), recipe)


@dataclass(frozen=True, kw_only=True)
class WheelTree(Tree):
    project: Project = field(compare=False)

    @property
    def store(self) -> Store:
        return Store(self.project.site.stack.builds.store)

    def probes(self) -> list[Probe[Any]]:
        return [
            *super().probes(),
            self._record_probe,
            CpuProbe(),
            *[self._develop_probe] * self.project.develops,
        ]

    def difference(self, session: Session, receipt: Receipt) -> tuple[str, str] | None:
        is_former = receipt.key != self.key and receipt.key in self.project.former_keys
        if difference := super().difference(
            session, replace(receipt, key=self.key) if is_former else receipt
        ):
            return difference
        if not (record := self.installed(session)):
            # The first release wrote no record, and had the capabilities in its key.
            return None if is_former else ("repair", "its record is damaged")
        if self.project.develops and not session.observe(self._develop_probe).kind:
            return "repair", f"{self._develop_probe.path} is gone"
        fault = record.fit.fault(self.project.needs(session))
        return ("replace", fault) if fault else None

    def installed(self, session: Session) -> Record | None:
        return self._read(session.observe(self._record_probe))

    def coming(self, session: Session) -> Record | None:
        """What will be here after this pass. None if that is yet to be built."""
        if not session.changing(self.path):
            return self.installed(session)
        order = self._order(session, self.member(session))
        return order.record if order else self._kept(session)

    def member(self, session: Session) -> Member:
        project, sound = self.project, not self._why(session)
        member = Member(
            session,
            self.path,
            # In develop mode the wheel leads to this host's own source.
            f"{self.key} {session.host.name} {self.path}" if project.develops else self.key,
            project.needs(session),
            holds=self.installed(session) if sound and not project.develops else None,
            lacking=not sound and not self._kept(session),
            builder=None if project.develops else project.site.stack.builds.builder,
            wheel=self,
        )
        if not member.lacking and member.builder != member.host:
            return member
        room = project.workshop.room(session)
        return replace(
            member, room=room, jobs=project.workshop.jobs(room), obstacle=project.obstacle(session)
        )

    def steps(self, session: Session) -> Iterator[Step]:
        why, order = self._why(session), self._order(session, self.member(session))
        if order and self._makes(session, order):
            toolchain = list(self.project.toolchain())
            session.expect(*resource.probes() for resource in toolchain)
            yield from (*resource.steps(session) for resource in toolchain)
            yield self._build(session, order, why[1] if why else "another host needs more of it")
        elif why and order:
            # Another environment of this host may be the one that builds it, and must not come after.
            if order.maker.session is session and order.maker.wheel and not order.done.is_set():
                yield from order.maker.wheel.steps(session)
            how = f"{order.maker.host} {'builds' if order.is_new else 'has'} it"
            planned = self._delivery(session, Record(self.key, order.fit), (why[0], f"{why[1]}; {how}"))
            yield Improvised(
                planned.change, "", planned.user, lambda *here: self._follow(order, planned, *here)
            )
        elif why and (kept := self._kept(session)):
            yield self._delivery(session, kept, (why[0], f"{why[1]}; the controller has kept it"))

    def keep(self, session: Session, shell: Shell) -> Record | None:
        """Sees to it that the controller has a copy of what is here now, and returns its record."""
        record = self._read(session.look_again(self._record_probe))
        if record and not self.project.develops:
            try:
                self._copy(record, session, shell, self.path)
            except Unreachable:
                raise
            except HostError as error:
                # This host has its wheel. Any that needs the copy tries again, and reports it.
                session.doing(str(error))
        return record

    @property
    def _record_probe(self) -> PathProbe:
        return PathProbe(f"{self.path}/{RECORD}", user=self.owner.user)

    @property
    def _develop_probe(self) -> PathProbe:
        return PathProbe(f"{self.project.workshop.folder}/develop", most_bytes=0, user=self.owner.user)

    def _read(self, seen: PathState) -> Record | None:
        return read_record(seen.content.decode(errors="replace"), seen.path)

    def _why(self, session: Session) -> tuple[str, str] | None:
        return self.difference(session, session.observe(self.probes()[0]))

    def _kept(self, session: Session) -> Record | None:
        project = self.project
        keys = () if project.develops else (self.key, *project.former_keys)
        return next(filter(None, (self.store.find(key, project.needs(session)) for key in keys)), None)

    def _order(self, session: Session, member: Member) -> Order | None:
        board = board_of(session)
        if member.lacking or member.builder == member.host or board.is_settled(member):
            return board.order_for(member)
        return None

    def _makes(self, session: Session, order: Order) -> bool:
        return (order.maker.session, order.maker.path) == (session, self.path) and not order.done.is_set()

    def _job(self, session: Session, recipe: Recipe, fit: Fit, why: tuple[str, str]) -> Job:
        same = (self.path, self.label, self.key, self.owner, self.cache)
        tree = _Decided(*same, lambda pins: recipe, self.pins, why=why, fit=fit)
        (job,) = tree.steps(session)
        assert isinstance(job, Job)
        return job

    def _build(self, session: Session, order: Order, reason: str) -> Step:
        project = self.project
        if project.toolkit and not order.fit.capabilities:
            raise InputError(
                f"No host of this run has a GPU to build {project.name} for. Give its capabilities, such as "
                f'["8.6"], or set env.{project.env.name}.cuda = "none".'
            )
        others = [*dict.fromkeys(taker.host for taker in order.takers if taker.session is not session)]
        reason += f"; for {order.fit}" + f", and also for {', '.join(others)}" * bool(others)
        job = self._job(session, project.recipe(order.fit), order.fit, ("build", reason))
        if project.develops:
            # A job skips a tree that is whole, but what this one leads to is outside it.
            gone = call("void_if_gone", self._record_probe.path, self._develop_probe.path)
            job = replace(job, script=lines(gone, job.script))

        def work(session: Session, shell: Shell) -> None:
            with _turn((order.maker.key, order.fit), shell):
                kept = None if project.develops else self.store.find(self.key, order.fit)
                (self._delivery(session, kept, ("build", reason)) if kept else job).run(session, shell)
                if not (record := self.keep(session, shell)):
                    raise HostError(f"The build left no sound record in {self.path}.")
                order.finish(record)

        return Improvised(job.change, job.script, job.user, work, awaited=True)

    def _delivery(self, session: Session, record: Record, why: tuple[str, str]) -> Job:
        names = [*(self.project.site.cached(file), file.name) for file in record.files]
        # The receipt names the source, for the lock, though this host never gets it.
        recipe = Recipe(call("take_wheels", str(record), *names), self.project.files)
        job, downloads = self._job(session, recipe, record.fit, why), Downloads(self.cache, record.files)
        return replace(job, change=replace(job.change, download_bytes=0), downloads=downloads)

    def _follow(self, order: Order, planned: Step, session: Session, shell: Shell) -> None:
        maker, waited = order.maker, 0
        if not order.done.is_set():
            session.doing(f"wait for {maker.host} to build {self.project.name}")
        while not order.done.wait(1):
            if maker.session.ended.is_set():
                raise HostError(
                    f"{maker.host} was to build {self.project.name} for this host, and did not finish: "
                    "see its report. Apply again to go on, or leave it out to have another host build."
                )
            if (waited := waited + 1) % _RENEW_SECONDS == 0:
                shell.run(":", shell.user)
        assert order.record
        with _turn(order.record, shell):
            if not (kept := self.store.kept(order.record)):
                login = nullcontext(shell) if maker.session is session else second_shell(maker.session)
                with login as theirs:
                    kept = self._copy(order.record, session, theirs, maker.path)
        self._delivery(session, kept, (planned.change.action, planned.change.reason)).run(session, shell)

    def _copy(self, record: Record, session: Session, shell: Shell, folder: str) -> Record:
        if kept := self.store.kept(record):
            return kept
        session.doing(f"copy the wheel of {self.project.name} to the controller")
        shell.load("deploys/builds")
        return self.store.fetch(record, shell, folder, session.transferred)


def wheel_tree(project: Project) -> WheelTree:
    site, wanted = project.site, project.build.wanted
    path = f"{site.state}/wheels/{project.name}"
    return WheelTree(
        path=path,
        label=f"{wanted.title} {wanted.version} built from source",
        key=project.key,
        owner=site.owner,
        cache=site.cache,
        recipe=lambda pins: Recipe("", project.files),  # all that a lock asks of it
        pins=site.pins(path),
        needs=project.tools(),
        project=project,
    )


@contextmanager
def _turn(what: object, shell: Shell) -> Iterator[None]:
    while not _TURNS[what].acquire(timeout=_RENEW_SECONDS):
        shell.run(":", shell.user)
    try:
        yield
    finally:
        _TURNS[what].release()
