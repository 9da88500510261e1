"""Repairs the links and files of gpurig's that refer to a toolkit, a Bazel or an environment that is gone."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from gpurig.deploys.envs import create_kernel_spec, get_kernel_paths
from gpurig.deploys.loader_entry import LOADER_ENTRY, LoaderEntry, parse_sections
from gpurig.deploys.profile_hooks import SYNTAXES, get_profile_path
from gpurig.deploys.shells import profile_text
from gpurig.deploys.site import MAC_TOOLKITS, ROOT, home_of
from gpurig.engine.session import Session
from gpurig.engine.steps import Resource, Step
from gpurig.facts.paths import PathProbe
from gpurig.facts.probe import Probe, records
from gpurig.facts.system import AccountProbe, SystemProbe
from gpurig.history.scope import Scope
from gpurig.operations.files import File, Link, Owner
from gpurig.report import Change
from gpurig.script import call
from gpurig.templating import render


@dataclass(frozen=True)
class References:
    installed: frozenset[str]
    links: dict[str, str]
    modulefiles: tuple[str, ...]
    stale_cache_entries: tuple[str, ...]


@dataclass(frozen=True)
class ReferencesProbe(Probe[References]):
    prefix: str
    mac_toolkits: str = MAC_TOOLKITS

    about = "the links in {0}"
    function = "probe_references"

    def read(self, output: str) -> References:
        values = records(output)
        links = {
            path: target for path, _, target in (link.partition("\t") for link in values.get("link", ()))
        }
        return References(
            frozenset(values.get("installed", ())),
            links,
            tuple(values.get("file", ())),
            tuple(values.get("cached", ())),
        )


def find_enclosing_tree(path: str, trees: frozenset[str]) -> str | None:
    return next((tree for tree in trees if f"{path}/".startswith(f"{tree}/")), None)


@dataclass(frozen=True)
class DanglingReferences(Resource):
    scope: Scope
    removed_trees: frozenset[str] = frozenset()  # which later steps of this plan remove
    fallback_toolkits: tuple[str, ...] = ()  # which take the place of a missing one, in order of preference

    def probes(self) -> list[Probe[Any]]:
        scope = self.scope
        return [
            ReferencesProbe(scope.prefix, user=scope.owner.user),
            *(self._probe_file(get_profile_path(scope.prefix, syntax)) for syntax in SYNTAXES),
            *([PathProbe(LOADER_ENTRY, user="root")] if scope.has_loader_cache else []),
        ]

    def steps(self, session: Session) -> Iterator[Step]:
        actual: References = session.observe(self.probes()[0])
        missing = self._list_missing_trees(actual)
        if not missing:
            return
        toolkits = [path for path in self.fallback_toolkits if path in actual.installed]
        yield from self._plan_profiles(session, actual, missing, toolkits)
        yield from self._plan_modulefiles(session, actual, missing)
        yield from self._plan_kernels(session, missing)
        yield from self._plan_links(session, actual, missing, toolkits)
        if self.scope.has_loader_cache:
            yield from self._plan_loader_entry(session, missing, toolkits)

    def _list_missing_trees(self, actual: References) -> frozenset[str]:
        """Only trees that the history names count: a user's own dangling link is not gpurig's to repair."""
        prefix = self.scope.prefix
        stems = (f"{prefix}/cuda-", f"{MAC_TOOLKITS}/CUDA-", f"{prefix}/lib/gpurig/", f"{prefix}/envs/")
        changes = [*entry.record.changes for entry in self.scope.entries]
        paths = {change.partition(" ")[2] for change in changes}
        paths.update(*entry.record.trees for entry in self.scope.entries)
        trees = {
            path for path in paths for stem in stems if path.startswith(stem) and "/" not in path[len(stem) :]
        }
        return self.removed_trees | (trees - actual.installed)

    def _plan_links(
        self, session: Session, actual: References, missing: frozenset[str], toolkits: list[str]
    ) -> Iterator[Step]:
        for path, target in actual.links.items():
            if not (tree := find_enclosing_tree(target, missing) or find_enclosing_tree(path, missing)):
                continue
            if path == f"{self.scope.prefix}/cuda" and toolkits:
                yield from Link(path, toolkits[0], self.scope.owner).steps(session)
            else:
                yield _plan_deletion(path, tree, self.scope.owner)

    def _plan_profiles(
        self, session: Session, actual: References, missing: frozenset[str], toolkits: list[str]
    ) -> Iterator[Step]:
        prefix, is_mac = self.scope.prefix, session.observe(SystemProbe()).is_mac
        link = f"{prefix}/cuda"
        is_link_lost = actual.links[link] in missing if link in actual.links else link not in actual.installed
        if not is_mac and (not is_link_lost or (toolkits and link in actual.links)):
            return
        replacement = toolkits[0] if toolkits and is_mac else None
        for syntax in SYNTAXES:
            path = get_profile_path(prefix, syntax)
            content = session.observe(self._probe_file(path)).content.decode(errors="replace")
            if any(
                content == profile_text(syntax, prefix, with_cuda=True, mac_toolkit=toolkit)
                for toolkit in (missing if is_mac else [None])
            ):
                text = profile_text(syntax, prefix, with_cuda=bool(replacement), mac_toolkit=replacement)
                yield from File(path, text, self.scope.owner).steps(session)

    def _plan_modulefiles(
        self, session: Session, actual: References, missing: frozenset[str]
    ) -> Iterator[Step]:
        session.expect(map(self._probe_file, actual.modulefiles))
        for path in actual.modulefiles:
            content = session.observe(self._probe_file(path)).content.decode(errors="replace")
            for tree in sorted(missing):
                if content == render("modulefile.lua", version=tree.rpartition("-")[2], cuda=tree):
                    yield _plan_deletion(path, tree, self.scope.owner)

    def _plan_kernels(self, session: Session, missing: frozenset[str]) -> Iterator[Step]:
        scope = self.scope
        if not (envs := sorted(tree for tree in missing if tree.startswith(f"{scope.prefix}/envs/"))):
            return
        journals = {*entry.record.journals for entry in scope.entries}
        recorded_users = {user for user, backups in journals if backups == home_of(user).backups}
        users = sorted({session.shell.login.user, *recorded_users})
        session.expect(map(AccountProbe, users))
        users = [user for user in users if session.observe(AccountProbe(user))]
        kernels = [
            (env, PathProbe(path, user=owner.user), owner)
            for env in envs
            for path, owner in get_kernel_paths(scope.prefix, scope.owner, users, env.rpartition("/")[2])
        ]
        session.expect(probe for _, probe, _ in kernels)
        for env, probe, owner in kernels:
            actual = session.observe(probe)
            if _parse_json(actual.content) == create_kernel_spec(env):
                yield _plan_deletion(actual.path, env, owner)

    def _plan_loader_entry(
        self, session: Session, missing: frozenset[str], toolkits: list[str]
    ) -> Iterator[Step]:
        prefix = self.scope.prefix
        content = session.observe(PathProbe(LOADER_ENTRY, user="root")).content.decode(errors="replace")
        actual = parse_sections(content, prefix).get(prefix, ())
        kept = [directory for directory in actual if not find_enclosing_tree(directory, missing)]
        if len(kept) < len(actual):
            directories = tuple(dict.fromkeys([*(f"{toolkit}/lib64" for toolkit in toolkits), *kept]))
            yield from LoaderEntry(LOADER_ENTRY, ROOT, prefix, directories).steps(session)

    def _probe_file(self, path: str) -> PathProbe:
        return PathProbe(path, user=self.scope.owner.user)


def plan_cache_rebuild(session: Session, scope: Scope, *, libraries_change: bool) -> list[Step]:
    """Return the step that rebuilds the loader's cache, if `libraries_change` or it lists a missing file."""
    if not scope.has_loader_cache:
        return []
    if stale := session.observe(ReferencesProbe(scope.prefix, user=scope.owner.user)).stale_cache_entries:
        return [Step(Change("/etc/ld.so.cache", "rebuild", f"{stale[0]} is missing"), "ldconfig", "root")]
    # A listed step that a later round repeats would count as a failure to converge.
    change = Change("/etc/ld.so.cache", "rebuild", "libraries have changed")
    return [Step(change, "ldconfig", "root", listed=not session.made)] if libraries_change else []


def _plan_deletion(path: str, tree: str, owner: Owner) -> Step:
    change = Change(path, "remove", f"it belongs to {tree}, which is removed")
    return Step(change, call("delete_file", path, owner.backups), owner.user)


def _parse_json(content: bytes) -> object:
    try:
        return json.loads(content)
    except ValueError:
        return None
