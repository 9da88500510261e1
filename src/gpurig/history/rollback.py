"""Plans a rollback on one host: it undoes the later runs, then converges to the target's recorded state."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from gpurig.deploys.cudnn_overlay import CudnnIn
from gpurig.deploys.recording import Installation, JobBarrier, get_tree_keys
from gpurig.engine.session import Session
from gpurig.engine.steps import Resource, Step
from gpurig.errors import HostError, ImpossibleStack
from gpurig.facts.history import Entry, Record, filter_active_runs, find_rollback_target
from gpurig.facts.probe import Probe
from gpurig.fleet.courtesy import Courtesy
from gpurig.history.former_driver import DriverRestoration
from gpurig.history.references import find_enclosing_tree
from gpurig.history.reversal import LeftoverReferences, ReversalRecorder
from gpurig.history.scope import Scope, resolve_scope
from gpurig.history.shared_lines import inspect_files, list_journaled_files
from gpurig.history.target import CheckedDownloads, RollbackTarget, get_resource_name, load_target
from gpurig.history.undoing import Noted, Undo, create_journal_probes
from gpurig.operations.loader import LoaderCache
from gpurig.operations.trees import Tree
from gpurig.report import Change


@dataclass(frozen=True)
class _Decision:
    """It is made from the first snapshot: one from a later snapshot would go back one stack further."""

    target: RollbackTarget
    undone_runs: tuple[Entry, ...]
    driver: DriverRestoration | None


class RollbackPlanner:
    def __init__(self, prefix: str | None, invocation: str) -> None:
        self._prefix, self._invocation = prefix, invocation
        self._decision: _Decision | None = None
        self._installation: Installation | None = None
        self._undo = Undo((), removing=False)

    def create_resources(self, session: Session) -> list[Resource]:
        scope = resolve_scope(session, self._prefix)
        self._prefix = scope.prefix
        decision = self._decision = self._decision or self._decide(session, scope)
        target = decision.target
        driver = decision.driver.gather_resources(session) if decision.driver else []
        installation: Installation | None
        if session.run_number:
            installation, resources = target.gather_resources(session, (), with_driver=True)
            resources = [self._undo, *resources, *driver]
        else:
            installation, resources = self._plan_first_round(session, scope, decision)
            resources = [_TargetAnnouncement(target), *driver, *resources]
        if scope.uses_root:
            scope.select_workdir(session)
        record = Record(
            command="rollback",
            by=session.operator,
            prefix=scope.prefix,
            digest=target.run.record.digest,
            stack=target.state.stack,
            journals=installation.journals if installation else target.run.record.journals,
            components=target.components,
            trees=get_tree_keys(installation.trees) if installation else target.run.record.trees,
            returns_to=target.origin.number,
            invocation=self._invocation,
        )
        self._installation = installation
        return [
            JobBarrier(),
            *resources,
            *([CheckedDownloads(target, installation.site)] if installation else []),
            LeftoverReferences(scope),
            Courtesy(),
            ReversalRecorder(scope, record, decision.undone_runs, self._get_installation),
        ]

    def _get_installation(self) -> Installation:
        """Return that of the latest round, which was resolved after the undoing."""
        assert self._installation
        return self._installation

    def _decide(self, session: Session, scope: Scope) -> _Decision:
        if not (run := find_rollback_target(scope.entries, self._invocation)):
            hint = "`gpurig remove` takes this one out." if scope.active_runs else "Nothing is applied."
            raise HostError(f"The history of {scope.prefix} has no earlier stack. {hint}")
        target = load_target(session, scope, run)
        # An earlier attempt at this rollback has journaled only what leads to the target.
        undone_runs = tuple(
            later
            for later in scope.active_runs
            if later.number > run.number
            and (later.record.command, later.record.digest) != ("rollback", run.record.digest)
        )
        former = next((later.record.driver for later in undone_runs if later.record.driver), None)
        driver = DriverRestoration(former, scope.prefix, target.state.stack) if former else None
        return _Decision(target, undone_runs, driver)

    def _plan_first_round(
        self, session: Session, scope: Scope, decision: _Decision
    ) -> tuple[Installation | None, list[Resource]]:
        """Return the undoing, and the target's resources that it does not restore, so the plan has both."""
        journals = tuple(create_journal_probes(decision.undone_runs))
        session.expect(journals)
        undo = Undo(journals, removing=False, keeps_packages=bool(scope.other_system_prefixes))
        undo, line_removals = _defer_shared_files(session, scope, decision, undo)
        entries = [*undo.list_entries(session, journal) for journal in journals]
        lost_paths = {entry.path for entry in entries if (entry.kind, entry.before) == ("tree", "lost")}
        installation: Installation | None
        try:
            installation, resources = decision.target.gather_resources(
                session, lost_paths, with_driver=not decision.driver
            )
        except ImpossibleStack:
            # The target can need the driver that is not back yet.
            if not decision.driver:
                raise
            installation, resources = None, []
        kept_trees = _list_reinstalled_trees(entries, resources)
        self._undo = replace(undo, deferred_paths=undo.deferred_paths | kept_trees)
        restored = [entry for entry in entries if entry.before != "lost" and entry.path not in kept_trees]
        paths = frozenset(
            [
                *(entry.path for entry in restored if entry.kind != "cudnn"),
                *map(get_resource_name, line_removals),
            ]
        )
        cudnn_paths = {entry.path for entry in restored if entry.kind == "cudnn"}
        remaining = [
            _OutsidePaths(resource, paths)
            for resource in resources
            if not find_enclosing_tree(get_resource_name(resource), paths)
            and not (isinstance(resource, CudnnIn) and resource.path in cudnn_paths)
            and not isinstance(resource, LoaderCache)
        ]
        return installation, [*line_removals, self._undo, *remaining]


def _defer_shared_files(
    session: Session, scope: Scope, decision: _Decision, undo: Undo
) -> tuple[Undo, list[Resource]]:
    """Return `undo` without the files that other prefixes use, and the removals of this prefix's lines."""
    oldest = scope.active_runs[0].number
    active = filter_active_runs(scope.host_entries)
    had_other_prefix = any(
        entry.record.prefix != scope.prefix and (entry.number > oldest or entry in active)
        for entry in scope.host_entries
    )
    files = inspect_files(session, scope.prefix, list_journaled_files(session, undo.journals))
    if not (shared := [file for file in files if had_other_prefix or file.has_foreign_lines]):
        return undo, []
    kept_runs = [run for run in scope.active_runs if run.number <= decision.target.run.number]
    kept_journals = create_journal_probes(kept_runs)
    session.expect(kept_journals)
    earlier_paths = {path for path, _ in list_journaled_files(session, kept_journals)}
    removals = [file.removal for file in shared if file.path not in earlier_paths]
    return replace(undo, deferred_paths=frozenset(file.path for file in shared)), removals


def _list_reinstalled_trees(entries: Sequence[Noted], resources: Sequence[Resource]) -> frozenset[str]:
    """Return the trees that the target has too, and that a later run installed because `gc` had freed them.

    Undoing that run would only remove what must then be installed again.
    """
    trees = {resource.path for resource in resources if isinstance(resource, Tree)}
    unexpected_cudnn = {entry.path for entry in entries if entry.kind == "cudnn"}
    unexpected_cudnn -= {resource.path for resource in resources if isinstance(resource, CudnnIn)}
    installed = {entry.path for entry in entries if (entry.kind, entry.before) == ("tree", "nothing")}
    return frozenset((installed & trees) - unexpected_cudnn)


@dataclass(frozen=True, eq=False)
class _TargetAnnouncement(Resource):
    target: RollbackTarget

    def steps(self, session: Session) -> list[Step]:
        record = self.target.origin.record
        change = Change(self.target.name, "restore", f"{record.by} applied its stack in {record.prefix}")
        return [Step(change, ":", session.workdir_user)]


@dataclass(frozen=True, eq=False)
class _OutsidePaths(Resource):
    """`resource` without its steps in `paths`, whose snapshot the undoing makes obsolete."""

    resource: Resource
    paths: frozenset[str]

    def probes(self) -> Iterable[Probe[Any]]:
        return self.resource.probes()

    def steps(self, session: Session) -> list[Step]:
        steps = self.resource.steps(session)
        return [step for step in steps if not find_enclosing_tree(step.change.resource, self.paths)]
