"""What `gc` frees under a prefix."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from gpurig.deploys.component import list_trees
from gpurig.deploys.recording import plan_record_redaction
from gpurig.deploys.site import Site
from gpurig.engine.session import SYSTEM_WORKDIR, Session
from gpurig.engine.steps import Resource, Step
from gpurig.facts.paths import PathProbe
from gpurig.facts.probe import Probe
from gpurig.history.leftovers import Leftover, LeftoversProbe, clearing
from gpurig.history.references import (
    DanglingReferences,
    ReferencesProbe,
    find_enclosing_tree,
    plan_cache_rebuild,
)
from gpurig.history.scope import Scope
from gpurig.report import Finding
from gpurig.script import call

_REASONS = {
    "old": "it is an old version",
    "scrap": "a run that was cut short left it",
    "cache": "it is a cache",
    "tree": "the stack does not have it",
}


@dataclass(frozen=True)
class _SizeProbe(Probe[int]):
    path: str

    function = "folder_size"

    def read(self, output: str) -> int:
        return int(output or 0) << 10


_SYSTEM_CACHE = _SizeProbe(f"{SYSTEM_WORKDIR}/cache")


@dataclass(frozen=True, eq=False)
class Garbage(Resource):
    """Old versions and caches. With a `site`, also the trees that are not among its `resources`."""

    scope: Scope
    site: Site | None = None
    resources: Sequence[Resource] = ()

    def probes(self) -> list[Probe[Any]]:
        leftovers = LeftoversProbe(self.scope.prefix, user=self.scope.owner.user)
        return [leftovers, _SYSTEM_CACHE, *DanglingReferences(self.scope).probes()]

    def steps(self, session: Session) -> Iterator[Step]:
        scope, user = self.scope, self.scope.owner.user
        leftovers: list[Leftover] = session.observe(self.probes()[0])
        trees = frozenset(leftover.path for leftover in leftovers if leftover.kind == "tree")
        toolkits = tuple(map(self.site.path_of, self.site.target.toolkits)) if self.site else ()
        unused = self._list_unused_trees(session, trees, toolkits) if self.site else frozenset()
        yield from plan_record_redaction(session, scope.host_entries)
        # References go first, so that an interruption leaves none dangling. They wait for running work too.
        repairs = list(DanglingReferences(scope, unused, toolkits).steps(session))
        yield from (replace(step, disturbs=tuple(sorted(unused)) or None) for step in repairs[:1])
        yield from repairs[1:]
        removals = [
            clearing(leftover, scope.prefix, user, _REASONS[leftover.kind])
            for leftover in leftovers
            if (leftover.path in unused if leftover.kind == "tree" else leftover.kind in _REASONS)
        ]
        if session.workdir == SYSTEM_WORKDIR and (size := session.observe(_SYSTEM_CACHE)):
            cache = Leftover("cache", size, _SYSTEM_CACHE.path)
            removals.append(clearing(cache, SYSTEM_WORKDIR, "root", _REASONS["cache"]))
        yield from removals
        removes_toolkit = any(path.startswith(f"{scope.prefix}/cuda-") for path in unused)
        yield from plan_cache_rebuild(session, scope, libraries_change=removes_toolkit or bool(repairs))
        if removals:
            installed = [leftover.path for leftover in leftovers if leftover.kind in ("tree", "cudnn")]
            yield Step(removals[0].change, call("restamp_all", *installed), user, listed=False)

    def _list_unused_trees(
        self, session: Session, trees: frozenset[str], toolkits: Sequence[str]
    ) -> frozenset[str]:
        """Return the `trees` that the stack lacks, except those that its installed trees still depend on."""
        unlisted = trees - {*(tree.path for tree in list_trees(self.resources)), *toolkits}
        if not unlisted:
            return unlisted
        dependents = dict(self._find_dependents(session, trees - unlisted, unlisted))
        for tree, dependent in sorted(dependents.items()):
            evidence = f"{tree} is not in the stack, but is kept because {dependent} uses it."
            session.note(Finding("tree-in-use", "info", evidence, "Apply the stack, and run gc again."))
        return unlisted - dependents.keys()

    def _find_dependents(
        self, session: Session, kept: frozenset[str], candidates: frozenset[str]
    ) -> Iterator[tuple[str, str]]:
        """Yield each of `candidates` that one of `kept` refers to, with that one."""
        prefix, user = self.scope.prefix, self.scope.owner.user
        for path, target in session.observe(ReferencesProbe(prefix, user=user)).links.items():
            dependent, tree = find_enclosing_tree(path, kept), find_enclosing_tree(target, candidates)
            if dependent and tree:
                yield tree, dependent
        probes = [
            (env, PathProbe(f"{env}/{name}", user=user))
            for env in sorted(kept)
            if env.startswith(f"{prefix}/envs/")
            for name in ("pyvenv.cfg", "bin/activate")
        ]
        session.expect(probe for _, probe in probes)
        for env, probe in probes:
            content = session.observe(probe).content.decode(errors="replace")
            yield from ((tree, env) for tree in candidates if f"{tree}/" in content)
