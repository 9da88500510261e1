"""Plans a `remove` on one host: it undoes all runs of a prefix, then removes what no journal lists."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from gpurig.deploys.recording import JobBarrier
from gpurig.deploys.shells import dotfile_probes
from gpurig.deploys.site import MAC_TOOLKITS, ROOT, home_of
from gpurig.engine.session import SYSTEM_WORKDIR, Session
from gpurig.engine.steps import Resource, Step
from gpurig.facts.history import Entry, FormerDriver, Record, filter_active_runs
from gpurig.facts.paths import PathProbe
from gpurig.facts.probe import Probe
from gpurig.fleet.courtesy import Courtesy
from gpurig.history.former_driver import DriverRestoration
from gpurig.history.leftovers import LeftoversProbe, clearing
from gpurig.history.reversal import LeftoverReferences, ReversalRecorder
from gpurig.history.scope import Scope, resolve_scope
from gpurig.history.shared_lines import inspect_files, list_journaled_files, list_system_files
from gpurig.history.undoing import JournalProbe, Undo, create_journal_probes
from gpurig.operations.files import Owner
from gpurig.report import Finding


@dataclass(frozen=True)
class _Decision:
    undone_runs: tuple[Entry, ...]
    journals: tuple[JournalProbe, ...]
    driver: DriverRestoration | None


class RemovalPlanner:
    def __init__(self, prefix: str | None) -> None:
        self._prefix = prefix
        self._decision: _Decision | None = None

    def create_resources(self, session: Session) -> list[Resource]:
        scope = resolve_scope(session, self._prefix)
        self._prefix = scope.prefix
        decision = self._decision = self._decision or _decide(session, scope)
        keeps_shared = scope.uses_root and bool(scope.other_system_prefixes)
        driver = decision.driver.gather_resources(session) if decision.driver else []
        scope.select_workdir(session)
        sweep, unjournaled_files = _Sweep(scope), _list_unjournaled_files(session, scope)
        session.expect([*decision.journals, *sweep.probes()])
        session.expect(PathProbe(path, user=owner.user) for path, owner in unjournaled_files)

        journaled_files = list_journaled_files(session, decision.journals)
        journaled = list(inspect_files(session, scope.prefix, journaled_files))
        shared = [file for file in journaled if file.has_foreign_lines]
        deferred_paths = {file.path for file in shared}
        if keeps_shared:
            deferred_paths |= _keep_system_entries(
                session, scope, decision, {file.path for file in journaled}
            )
        # A start-up file can be a link to a journaled one, and then it has the same content.
        known_contents = {file.content for file in journaled}
        unjournaled = inspect_files(session, scope.prefix, unjournaled_files)
        line_removals = [*shared, *(file for file in unjournaled if file.content not in known_contents)]
        record = Record(command="remove", by=session.operator, prefix=scope.prefix, keeps_shared=keeps_shared)
        return [
            JobBarrier(),
            *driver,
            *(file.removal for file in line_removals),
            Undo(decision.journals, True, frozenset(deferred_paths), keeps_shared),
            sweep,
            LeftoverReferences(scope),
            Courtesy(),
            ReversalRecorder(scope, record, decision.undone_runs),
        ]


def _decide(session: Session, scope: Scope) -> _Decision:
    """Also include what the removals of other prefixes left in their journals, because this one used it."""
    active_prefixes = {run.record.prefix for run in filter_active_runs(scope.host_entries)}
    login_journal = (session.shell.login.user, home_of(session.shell.login.user).backups)
    own_journals = {login_journal, *(*entry.record.journals for entry in scope.active_runs)}
    if scope.uses_root:
        own_journals.add((ROOT.user, ROOT.backups))
    runs = [
        entry
        if entry.record.prefix == scope.prefix and entry.state != "undone"
        else _restrict(entry, own_journals)
        for entry in scope.host_entries
        if entry.record.prefix == scope.prefix or entry.record.prefix not in active_prefixes
    ]
    former = None if scope.other_system_prefixes or not scope.uses_root else _find_former_driver(scope)
    driver = DriverRestoration(former, scope.prefix, None) if former else None
    return _Decision(tuple(scope.active_runs), tuple(create_journal_probes(runs)), driver)


def _restrict(entry: Entry, usable_journals: set[tuple[str, str]]) -> Entry:
    """Return an undone `entry` with only the `usable_journals`. The user of another may no longer exist."""
    journals = tuple(journal for journal in entry.record.journals if journal in usable_journals)
    return replace(entry, record=entry.record.model_copy(update={"journals": journals}))


def _find_former_driver(scope: Scope) -> FormerDriver | None:
    """Return the driver from before the runs of this prefix, and of prefixes that left it in place."""
    pending: list[Entry] = []
    is_inherited = False
    for entry in (entry for entry in scope.host_entries if entry.workdir == SYSTEM_WORKDIR):
        if entry.record.keeps_shared:
            is_inherited = True
        elif entry.record.command == "remove" and entry.state == "done":
            pending, is_inherited = [], False
        pending.append(entry)
    runs = sorted([*scope.active_runs, *(pending if is_inherited else [])], key=lambda run: run.number)
    return next((run.record.driver for run in runs if run.record.driver), None)


def _keep_system_entries(
    session: Session, scope: Scope, decision: _Decision, shared_files: set[str]
) -> set[str]:
    """Return the paths in the system's journal that belong to the driver or to packages, and report that."""
    journals = [journal for journal in decision.journals if journal.backups == ROOT.backups]
    entries = [entry for journal in journals for entry in session.observe(journal) if entry.path]
    kept = [entry for entry in entries if entry.path not in shared_files]
    if kept:
        evidence = (
            "The driver and the system packages that gpurig installed stay, because "
            f"{' and '.join(scope.other_system_prefixes)} can depend on them."
        )
        session.note(Finding("shared-parts-kept", "info", evidence, "They go with the last prefix."))
    return {entry.path for entry in kept if not entry.is_about_packages}


def _list_unjournaled_files(session: Session, scope: Scope) -> list[tuple[str, Owner]]:
    """Return the files that can have lines of this prefix from before the host had a history."""
    user = session.shell.login.user
    files = [(probe.path, home_of(user)) for probe in dotfile_probes(user) if isinstance(probe, PathProbe)]
    return files + ([(path, ROOT) for path in list_system_files(session)] if scope.uses_root else [])


@dataclass(frozen=True)
class _Sweep(Resource):
    """Removes what no journal lists: caches, and what was installed before there was a history."""

    scope: Scope

    def probes(self) -> list[Probe[Any]]:
        # All prefixes of a Mac have their toolkits in one directory.
        directories = () if self.scope.other_system_prefixes else (MAC_TOOLKITS,)
        return [LeftoversProbe(self.scope.prefix, directories, user=self.scope.owner.user)]

    def steps(self, session: Session) -> Iterator[Step]:
        undone = {change.resource for change in session.earlier}
        for leftover in session.observe(self.probes()[0]):
            step = clearing(leftover, self.scope.prefix, self.scope.owner.user, "it is gpurig's")
            if step.change.resource not in undone:
                yield step
