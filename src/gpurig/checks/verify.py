"""Climbs a stack on one host. A rung that fails stops only those that stand on it."""

from collections.abc import Iterator

from gpurig.catalog.wheels import family
from gpurig.checks.picture import Base, base_of
from gpurig.checks.rungs import cuda, envs, machine, tools
from gpurig.checks.rungs.ladder import Gpus, Ladder
from gpurig.deploys.component import gather
from gpurig.deploys.envs import path_of
from gpurig.deploys.site import Site, expand
from gpurig.engine.session import Session
from gpurig.errors import ImpossibleStack
from gpurig.inspection.pythons import PythonProbe
from gpurig.inspection.startup import Variables
from gpurig.inspection.trials import LoginProbe
from gpurig.lock.model import Lock
from gpurig.stack.model import Stack


def verify_host(session: Session, stack: Stack, lock: Lock | None, min_gpus: int | None = None) -> Ladder:
    """Notes an `error` or a `pending` finding for each rung that fails.

    `min_gpus` is how many cards the host ought to have. Without it, the stack tells.
    """
    ladder = Ladder(session)
    climb(ladder, stack, lock, min_gpus)
    return ladder


def climb(ladder: Ladder, stack: Stack, lock: Lock | None, at_least: int | None) -> None:
    base = base_of(ladder.session)
    gpus = machine.climb(ladder, base, stack, at_least)
    try:
        site, _ = gather(stack, lock, ())
    except ImpossibleStack:
        # A broken driver is the likely reason, and has been named.
        if all(check.outcome != "failed" for check in ladder.checks):
            raise
        ladder.skip("stack", "", "it cannot work on this host as it is")
        return
    toolkits = site.target.toolkits
    ladder.session.expect(*cuda.probes(ladder, site, toolkit) for toolkit in toolkits)
    installs = [cuda.check_toolkit(ladder, site, toolkit) for toolkit in toolkits]
    for toolkit, install in zip(toolkits, installs, strict=True):
        cuda.check_programs(ladder, base, toolkit, install, gpus)
    for toolkit in toolkits:
        cuda.check_cudnn(ladder, site, toolkit, load=True)
    if stack.bazel:
        tools.check_bazel(ladder, site, site.target.bazel or stack.bazel)
    tools.check_shells(ladder, site, base.files.library, "error")
    if stack.env:
        _environments(ladder, base, site, stack, gpus)


def _environments(ladder: Ladder, base: Base, site: Site, stack: Stack, gpus: Gpus) -> None:
    managed = {env.name: env for env in site.target.envs}
    for env in _subjects(ladder, site, stack):
        found = list(
            envs.diagnose_unmanaged(ladder, env)
            if env.by_hand
            else envs.diagnose_managed(ladder, site, managed[env.name])
        )
        if (frameworks := envs.check_python(ladder, env, found)) is None:
            ladder.skip("numbers", env.name, "its environment failed")
            continue
        # One that was installed and is gone must fail, and not be passed over.
        recorded = site.envs[env.name].installed.packages if env.name in site.envs else {}
        names = set(map(family, recorded))
        envs.check_numbers(ladder, base, env, sorted({*frameworks, *(names & envs.FRAMEWORKS)}), gpus)


def _subjects(ladder: Ladder, site: Site, stack: Stack) -> Iterator[envs.Subject]:
    """Each environment is started as the SSH user would start it."""
    see = ladder.session.observe
    login = see(LoginProbe(user=ladder.user)).variables
    variables = Variables({"HOME": site.login.home, **login.values}, origin=login.origin)
    ours = {env.name: path_of(site, env) for env in site.target.envs}
    for name, wanted in stack.env.items():
        if name in ours:
            yield envs.Subject(name, ours[name], wanted, variables)
        else:
            path = expand(wanted.path or "", site.login)
            seen = see(PythonProbe(path, user=ladder.user))
            yield envs.Subject(
                name, path, wanted, variables.after(seen.activation if seen else ()), by_hand=True
            )
