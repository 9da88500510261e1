"""Makes a pyinfra deploy of functions that list a component's resources."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

from pyinfra.api import deploy

from gpurig.deploys.recording import Applied, JobBarrier
from gpurig.deploys.shells import dotfile_probes
from gpurig.deploys.site import Site
from gpurig.deploys.survey import survey
from gpurig.deploys.twins import is_taken
from gpurig.deploys.wheel_needs import with_wheel_needs
from gpurig.engine.inventory import stack_layers
from gpurig.engine.recheck import converge_and_recheck
from gpurig.engine.session import current
from gpurig.engine.steps import Refusal, Resource, converge
from gpurig.errors import GpurigError, InputError
from gpurig.fleet.courtesy import Courtesy
from gpurig.lock import model as lock_file
from gpurig.lock.model import Lock
from gpurig.operations.packages import Tools
from gpurig.operations.trees import Tree
from gpurig.stack import loader
from gpurig.stack.model import Stack

Part = Callable[[Site], Iterable[Resource]]

# The history names the deploys of a run, and a rollback converges their parts again.
PARTS_BY_COMPONENT: dict[str, tuple[Part, ...]] = {}


def component(name: str, *parts: Part) -> Callable[..., Any]:
    PARTS_BY_COMPONENT.setdefault(name, parts)

    @deploy(name)
    def run(stack: str | Path | Stack | None = None, lock: Lock | None = None) -> None:
        """Without a stack, it is the one that the host's data names under `stack`. A file brings its lock."""
        list_resources = partial(_list_resources, name, stack, lock, parts)
        # The gpurig command defers closing steps, and probes the host again by itself.
        if current().closing is None:
            converge_and_recheck(resources=list_resources(), list_resources=list_resources, name="Converge")
        else:
            converge(resources=list_resources(), name="Converge")

    return run


def _list_resources(
    name: str, stack: str | Path | Stack | None, lock: Lock | None, parts: Sequence[Part]
) -> list[Resource]:
    try:
        if not isinstance(stack, Stack):
            stack, lock = _for_this_host(stack)
        site, resources = gather(stack, lock, parts)
        # The barrier comes last, so that a step attaches to the running job if that is its own.
        last = [JobBarrier(), Courtesy(), Applied(site, name, list_trees(resources))]
        return [] if is_taken(current(), site) else [*resources, *last]
    except GpurigError as error:
        return [Refusal(error)]


def list_trees(resources: Iterable[Resource]) -> tuple[Tree, ...]:
    return tuple(resource for resource in resources if isinstance(resource, Tree))


def gather(stack: Stack, lock: Lock | None, parts: Sequence[Part]) -> tuple[Site, list[Resource]]:
    """Each resource once, after the commands that any of them needs."""
    session = current()
    # Before the shell becomes root's, it reads these without a switch of user.
    session.expect(dotfile_probes(session.shell.login.user))
    site = with_wheel_needs(session, survey(session, stack, lock))
    session.choices = site.target.choices
    resources: list[Resource] = []
    resources.extend(resource for part in parts for resource in part(site) if resource not in resources)
    if tools := sorted({*resource.tools() for resource in resources} - site.platform.built_in):
        resources.insert(0, Tools(tuple(tools), site.platform, may_install=site.privileged))
    return site, resources


@cache
def _read(name: str | Path) -> tuple[loader.StackFile, Lock | None]:
    file = loader.read(name)
    return file, lock_file.read(file.lock_path)


def _for_this_host(name: str | Path | None) -> tuple[Stack, Lock | None]:
    host = current().host
    if not (name := name or host.data.get("stack")):
        raise InputError("No stack was named. Add: --data stack=FILE")
    file, lock = _read(name)
    return file.overridden(*stack_layers(host), by=host.name), lock
