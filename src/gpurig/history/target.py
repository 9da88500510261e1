"""The recorded state that a rollback converges a host to."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import quote

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from gpurig.deploys import PARTS, nvidia_driver
from gpurig.deploys.component import PARTS_BY_COMPONENT, Part, gather, list_trees
from gpurig.deploys.envs import path_of
from gpurig.deploys.recording import Installation
from gpurig.deploys.run_state import (
    RunState,
    RunStateProbe,
    convert_tables,
    get_local_archive,
    get_state_path,
)
from gpurig.deploys.site import Site
from gpurig.engine.session import SYSTEM_WORKDIR, Session
from gpurig.engine.steps import Resource, Step
from gpurig.errors import InputError
from gpurig.facts.history import Entry
from gpurig.facts.paths import PathProbe
from gpurig.facts.probe import Probe
from gpurig.history.scope import Scope
from gpurig.lock import model as lock_file
from gpurig.operations.packages import Tools
from gpurig.operations.trees import Tree
from gpurig.resolve.machine import Machine
from gpurig.resolve.target import Archive, Env
from gpurig.sources import controller
from gpurig.stack import loader
from gpurig.stack.model import Stack

# Stands for a file that this controller lacks. Its hash still identifies what was installed from it.
_MISSING_ARCHIVE_URL = "https://missing-archive.invalid/"


class _RecordedLock(lock_file.Lock):
    def entry_for(self, host: str, stack: Stack, machine: Machine) -> lock_file.Entry:
        """The entry was recorded on this host for this stack, so it applies even if the GPUs have changed."""
        return self.machines[0]


@dataclass(frozen=True)
class RollbackTarget:
    run: Entry
    origin: Entry  # the apply that `run` is, or that it restored
    state: RunState
    stack: Stack
    components: tuple[str, ...]
    parts: tuple[Part, ...]
    missing_archives: dict[str, str]  # each one's sha256, and its path on the controller

    @property
    def name(self) -> str:
        return f"run {self.origin.number} of {self.origin.started_at:%Y-%m-%d %H:%M:%S} UTC"

    def gather_resources(
        self, session: Session, lost_paths: Collection[str], *, with_driver: bool
    ) -> tuple[Installation, list[Resource]]:
        """Return the resources of the recorded stack. The trees in `lost_paths` hold a later version."""
        versions = self.state.versions
        lock = _RecordedLock(machines=(versions,), name=self.name) if versions else None
        parts = [part for part in self.parts if with_driver or part is not nvidia_driver.resources]
        site, resources = gather(self.stack, lock, parts)
        if self.missing_archives:
            # They would include curl, for files that are never downloaded.
            resources = [resource for resource in resources if not isinstance(resource, Tools)]
        if not versions:
            envs = {path_of(site, env): env for env in site.target.envs}
            resources = [
                self._adapt_unpinned_env(site, envs[resource.path], resource, resource.path in lost_paths)
                if isinstance(resource, Tree) and resource.path in envs
                else resource
                for resource in resources
            ]
        return Installation(site, list_trees(resources), self.state), resources

    def _adapt_unpinned_env(self, site: Site, env: Env, tree: Tree, is_lost: bool) -> Resource:
        """A format 1 record has neither the installed versions nor the hashes of a requirements file."""
        pins = _parse_exact_pins(env.wanted.packages)
        actual = site.envs.get(env.name)
        if actual and actual.key and pins and not is_lost:
            installed = {
                name: version for name, version in actual.installed.packages.items() if name != "pip"
            }
            if installed == pins and actual.installed.python.startswith(f"{env.python}."):
                return replace(tree, key=actual.key)
        has_key = actual is not None and actual.key == tree.key
        # With the same key and another content, the versions came from a lock file.
        is_unknown = is_lost if has_key else pins is None or bool(env.wanted.conda)
        return _UnknownVersions(tree.path, self.name, env.name) if is_unknown else tree


@dataclass(frozen=True)
class _UnknownVersions(Resource):
    path: str
    run_name: str
    env_name: str

    def steps(self, session: Session) -> Iterable[Step]:
        raise InputError(
            f"Cannot roll back to {self.run_name}: its env.{self.env_name} is no longer on the host, and the "
            "gpurig of that run did not record the package versions. Apply a stack that pins them."
        )


@dataclass(frozen=True)
class CheckedDownloads(Resource):
    """Refuses a rollback that needs a file which neither the controller nor the host's cache has."""

    target: RollbackTarget
    site: Site

    def probes(self) -> list[Probe[Any]]:
        return [self._create_probe(sha256) for sha256 in self.target.missing_archives]

    def steps(self, session: Session) -> Iterable[Step]:
        for file in session.wanted_files:
            path = self.target.missing_archives.get(file.sha256)
            if path and not session.observe(self._create_probe(file.sha256)).kind:
                raise InputError(
                    f"Cannot roll back to {self.target.name}: its files are no longer on the host, and this "
                    f"controller has no {path} with the sha256 {file.sha256}. Restore that file."
                )
        return ()

    def _create_probe(self, sha256: str) -> PathProbe:
        return PathProbe(f"{self.site.cache}/{sha256}", most_bytes=0, user=self.site.owner.user)


def load_target(session: Session, scope: Scope, run: Entry) -> RollbackTarget:
    # Under the `pyinfra` command, each deploy of one stack is a run.
    earlier_runs = [other for other in scope.active_runs if other.number <= run.number]
    same_stack = takewhile(lambda other: other.record.digest == run.record.digest, reversed(earlier_runs))
    runs = [other for other in same_stack if other.state == "done"]
    state = _read_merged_state(session, scope, runs)
    origin = next((entry for entry in scope.entries if entry.number == run.record.returns_to), run)
    missing_archives: dict[str, str] = {}
    try:
        stack = loader.parse(convert_tables(state.stack, partial(_locate_archive, missing_archives)))
    except InputError as error:
        raise InputError(
            f"Cannot roll back to run {origin.number}: its recorded stack is not valid here: {error}"
        ) from None
    for name, requirements in state.hashed_requirements.items():
        stack.env[name]._hashed = requirements
    components = tuple(dict.fromkeys(*other.record.components for other in runs))
    if all(other.record.components for other in runs):
        recorded_parts = {*PARTS_BY_COMPONENT.get(name, ()) for name in components}
        parts: tuple[Part, ...] = tuple(part for part in PARTS if part in recorded_parts)
    else:
        components, parts = (), _infer_parts(scope, earlier_runs)
    return RollbackTarget(run, origin, state, stack, components, parts, missing_archives)


def _read_merged_state(session: Session, scope: Scope, runs: Sequence[Entry]) -> RunState:
    """Return the state of `runs[0]`, with the pins that only the earlier `runs` have."""
    probes = [
        RunStateProbe(
            get_state_path(run.workdir, run.number),
            user="root" if run.workdir == SYSTEM_WORKDIR else scope.owner.user,
        )
        for run in runs
    ]
    session.expect(probes)
    latest, *earlier = map(session.observe, probes)
    if not latest and runs[0].record.format > 1:
        raise InputError(f"Cannot roll back to run {runs[0].number}: {probes[0].path} is missing.")
    latest = latest or RunState(stack=runs[0].record.stack or {})
    if not (versions := latest.versions):
        return latest
    for other in (state.versions for state in earlier if state and state.versions):
        merged = {"pins": other.pins | versions.pins, "envs": other.envs | versions.envs}
        versions = versions.model_copy(update=merged)
    return latest.model_copy(update={"versions": versions})


def _locate_archive(missing_archives: dict[str, str], table: dict[str, Any]) -> dict[str, Any]:
    if not (path := get_local_archive(table)) or not (sha256 := table.get("sha256")):
        return table
    try:
        controller.as_download(Archive(path, sha256))
    except InputError:
        missing_archives[sha256] = path
        return table | {"archive": _MISSING_ARCHIVE_URL + quote(PurePosixPath(path).name)}
    return table


def _infer_parts(scope: Scope, earlier_runs: Sequence[Entry]) -> tuple[Part, ...]:
    """A format 1 record does not name its deploy, so use the parts that have changed something."""
    changes = [*run.record.changes for run in earlier_runs]
    changes += [*(c for c in run.record.changes if c.startswith("replace ")) for run in scope.active_runs]
    names = {change.partition(" ")[2] for change in changes}

    def list_if_changed(part: Part, site: Site) -> Iterator[Resource]:
        resources = list(part(site))
        if any(get_resource_name(resource) in names for resource in resources):
            yield from resources

    return tuple(partial(list_if_changed, part) for part in PARTS if part is not nvidia_driver.resources)


def get_resource_name(resource: Resource) -> str:
    """Return the path under which the changes of `resource` are listed, or "" if it has none."""
    return resource.name if isinstance(resource, Tree) else getattr(resource, "path", "")


def _parse_exact_pins(requirements: Sequence[str]) -> dict[str, str] | None:
    """Return each package's version, or None unless all `requirements` name exactly one."""
    pins = {}
    for requirement in map(Requirement, requirements):
        if not (exact := re.fullmatch(r"===?([^*,]+)", str(requirement.specifier))):
            return None
        pins[str(canonicalize_name(requirement.name))] = exact[1]
    return pins
