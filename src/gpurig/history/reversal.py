"""What `rollback` and `remove` have in common.

Both undo journals in their first round. Each later round compares the host with the goal, so the command
succeeds only if the host has reached it.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from gpurig.deploys.recording import Installation, add_recording, plan_record_redaction
from gpurig.engine.session import Session
from gpurig.engine.steps import Frame, Resource, Step
from gpurig.facts.history import Entry, Record
from gpurig.facts.probe import Probe
from gpurig.history.references import DanglingReferences, plan_cache_rebuild
from gpurig.history.scope import Scope
from gpurig.report import Change
from gpurig.script import call, lines


@dataclass(frozen=True)
class LeftoverReferences(Resource):
    """Repairs dangling references once no other step is left, since those steps repair most of them."""

    scope: Scope

    def probes(self) -> list[Probe[Any]]:
        return DanglingReferences(self.scope).probes()

    def steps(self, session: Session) -> Iterable[Step]:
        return () if session.earlier else DanglingReferences(self.scope).steps(session)


@dataclass(frozen=True, eq=False)
class ReversalRecorder(Frame):
    """Rebuilds the loader's cache, marks `undone_runs` as undone, and writes `record`."""

    scope: Scope
    record: Record
    undone_runs: Sequence[Entry]
    get_installation: Callable[[], Installation] | None = None

    def around(self, session: Session, steps: list[Step]) -> list[Step]:
        scope = self.scope
        active_runs = [run for run in scope.active_runs if run.number in {r.number for r in self.undone_runs}]
        has_changes = any(step.listed for step in steps) or bool(active_runs)
        steps = [*steps, *plan_cache_rebuild(session, scope, libraries_change=has_changes)]
        if active_runs:
            marks = [call("touch", f"{run.workdir}/history/{run.number}.undone") for run in active_runs]
            change = Change("the history", "mark", f"{len(active_runs)} of its runs will be undone")
            steps.append(Step(change, lines(*marks), session.workdir_user))
        migration = list(plan_record_redaction(session, scope.host_entries))
        if not has_changes and not any(step.listed for step in steps):
            return [*migration, *steps]
        return [*migration, *add_recording(session, self.record, steps, self.get_installation)]
