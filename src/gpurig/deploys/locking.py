"""Works out a host's entry in the lock file: what is installed there, or else what would be."""

from gpurig.deploys import PARTS, envs, pythons, source_builds
from gpurig.deploys.component import gather
from gpurig.deploys.hand_built import without_hand_built
from gpurig.deploys.lock_entries import create_lock_entry
from gpurig.deploys.site import Site
from gpurig.engine.session import Session, current
from gpurig.errors import HostError
from gpurig.lock import pip
from gpurig.lock.model import Entry
from gpurig.operations.trees import Tree
from gpurig.resolve.target import Env
from gpurig.sources.pins import Pins
from gpurig.stack.model import Stack
from gpurig.versions import numbers


def entry_of(stack: Stack) -> Entry:
    session = current()
    site, resources = gather(_for_a_bare_host(session, stack), None, PARTS)
    trees = [resource for resource in resources if isinstance(resource, Tree)]
    trees += _build_tools(session, site)
    session.expect(*(*tree.probes(), tree.pins_probe()) for tree in trees)
    by_path = {envs.path_of(site, env): env for env in site.target.envs}
    pins = {site.lock_name(tree.name): _pins(session, site, tree, by_path.get(tree.path)) for tree in trees}
    return create_lock_entry(site, stack, (session.host.name,), pins)


def _for_a_bare_host(session: Session, stack: Stack) -> Stack:
    """What was built by hand is pinned as a bare host would get it, where that can be known ahead."""
    ours, bare = without_hand_built(session, stack).env, {"path": None}
    kept = {
        name: env.model_copy(update=bare)
        for name, env in stack.env.items()
        if name in ours
        or (env.kind != "conda" and not env.conda and not env.build and numbers(env.python) >= (3, 8))
    }
    return stack.model_copy(
        update={"env": kept, "bazel": stack.bazel and stack.bazel.model_copy(update=bare)}
    )


def _build_tools(session: Session, site: Site) -> list[Tree]:
    """Only a host that has built something has them, so only there are they pinned."""
    projects = [wheel.project for env in site.target.envs for wheel in source_builds.wheels_for(site, env)]
    trees = [each for project in projects for each in project.toolchain() if isinstance(each, Tree)]
    session.expect(tree.probes()[0] for tree in trees)
    return [tree for tree in trees if session.observe(tree.probes()[0]).key == tree.key]


def _pins(session: Session, site: Site, tree: Tree, env: Env | None) -> Pins:
    keys = pythons.env_keys(env, source_builds.wheels_for(site, env)) if env else (tree.key,)
    if session.observe(tree.probes()[0]).key in keys:
        return session.observe(tree.pins_probe())
    if env is None:
        return tree.recipe(None).pins()
    if pythons.is_conda(env) or env.builds or numbers(env.python) < (3, 8) or not site.system.glibc:
        raise HostError(
            f"The packages of env.{env.name} can be resolved only by installing them, as for every conda "
            "environment, source build, Mac and Python before 3.8. Run `gpurig apply` first."
        )
    wanted = pythons.requirements_of(env)
    return Pins(
        requirements=pip.resolved(env, wanted, site.stack.mirrors, site.system.arch, site.system.glibc)
    )
