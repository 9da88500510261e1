"""Looks at a host, and fits the stack to it."""

from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from gpurig.catalog import tables
from gpurig.deploys.hand_built import without_hand_built
from gpurig.deploys.prefix import (
    find_blocking_controller,
    guard_shared_prefix,
    list_controllers,
    list_prefix_probes,
    select_prefix_owner,
)
from gpurig.deploys.site import MAC_TOOLKITS, Site, expand
from gpurig.engine.session import SYSTEM_WORKDIR, Session
from gpurig.engine.shell import Login
from gpurig.errors import ImpossibleStack, InputError
from gpurig.facts.envs import EnvsProbe
from gpurig.facts.kernels import KernelsProbe, running_and_next
from gpurig.facts.probe import Probe
from gpurig.facts.system import GccProbe, System, SystemProbe
from gpurig.facts.toolkits import ToolkitsProbe
from gpurig.lock.model import Entry, Lock
from gpurig.operations.files import Owner
from gpurig.report import Finding
from gpurig.resolve.cuda_sources import why_no_cuda_on
from gpurig.resolve.machine import Machine
from gpurig.resolve.resolver import resolve
from gpurig.resolve.target import Target
from gpurig.stack.model import Stack
from gpurig.versions import within


def survey(session: Session, whole: Stack, lock: Lock | None) -> Site:
    stack, login = without_hand_built(session, whole), session.shell.login
    prefix = expand(stack.prefix, login)
    toolkit_paths = [_get_toolkit_path(each.path, each.version, prefix, login) for each in stack.cuda]
    toolkits, prefix_probes = (
        ToolkitsProbe(prefix, user=login.user),
        list_prefix_probes(session, prefix, toolkit_paths),
    )
    envs = EnvsProbe(f"{prefix}/envs", tuple(stack.env))
    looks: list[Probe[Any]] = [SystemProbe(), KernelsProbe(), *prefix_probes, toolkits, envs]
    has_builds = any(env.build for env in stack.env.values())
    session.expect([*looks, GccProbe()] if stack.cuda or has_builds else looks)
    system = session.observe(SystemProbe())
    if system.glibc is None and not system.is_mac:
        raise ImpossibleStack(
            f"gpurig installs on macOS and on Linux with glibc, and this is {system.os} {system.os_version}."
        )
    owner = Owner(select_prefix_owner(session, prefix, toolkit_paths), f"{prefix}/var/gpurig/backups")
    if owner.user not in (login.user, "root"):
        toolkits, envs = replace(toolkits, user=owner.user), replace(envs, user=owner.user)
    kernels = running_and_next(session.observe(KernelsProbe()), system.kernel)
    kernel = None if system.guest_of else next((each for each in reversed(kernels) if each.module), None)
    machine = Machine(
        os=system.os,
        os_version=system.os_version,
        arch=system.arch,
        glibc=system.glibc,
        gcc=session.observe(GccProbe()) if has_builds else None,
        gpus=system.gpus,
        driver=kernel.module if kernel else system.loaded_driver,
        driver_modules=kernel.modules if kernel else None,
        nvswitch=system.nvswitch,
        toolkits=session.observe(
            ToolkitsProbe(MAC_TOOLKITS, "CUDA", user=login.user) if system.is_mac else toolkits
        ),
        envs={name: env.installed for name, env in session.observe(envs).items()},
    )
    locked = lock.entry_for(session.host.name, whole, machine) if lock else None
    possible = _within_reach(session, stack, system, machine, has_kernel=bool(kernels))
    target = resolve(possible, locked.as_installed(machine) if locked else machine)
    if locked:
        _compare(session, locked, target, machine)

    guard_shared_prefix(session, whole, machine)
    _check_root_execution(session, stack, target, prefix)
    system_wide = not system.is_mac and _uses_loader_cache(session, stack, target, prefix, owner)
    own = owner.user == login.user
    installers = any(each.origin == "repo" or system.is_mac for each in target.toolkits)
    privileged = system_wide or not own or installers or _reaches_outside(possible, stack, login)
    site = Site(
        stack,
        target,
        locked,
        system,
        machine,
        session.observe(envs),
        login,
        prefix,
        owner,
        system_wide,
        privileged,
        tuple(each.release for each in kernels),
    )
    session.workdir, session.workdir_user = (
        (SYSTEM_WORKDIR, "root") if privileged else (site.state, login.user)
    )
    return site


def _get_toolkit_path(path: str | None, version: str, prefix: str, login: Login) -> str:
    return expand(path, login) if path else f"{prefix}/cuda-{version}"


def _uses_loader_cache(session: Session, stack: Stack, target: Target, prefix: str, owner: Owner) -> bool:
    """Every program on the host would load libraries from the toolkits, so root must control them."""
    login = session.shell.login
    scratch = (login.home or "/root", "/tmp", "/var/tmp")
    is_usual = owner.user == "root" and not any(
        PurePosixPath(prefix).is_relative_to(each) for each in scratch
    )
    if stack.ldconfig is False or not (stack.ldconfig or is_usual):
        return False
    # Another owner in one of gpurig's own toolkits is drift, which the run repairs.
    existing = [each for each in target.toolkits if each.origin == "existing"]
    paths = [_get_toolkit_path(each.path, each.version, prefix, login) for each in existing]
    controllers = list_controllers(session, [prefix, *(f"{path}/lib64" for path in paths)])
    if stack.ldconfig and (controller := find_blocking_controller(session, controllers)):
        raise InputError(
            f"ldconfig = true would let another account run code in every program: {controller}. "
            f"Run `{controller.fix}` on the host, or remove the key."
        )
    if not stack.ldconfig and controllers and target.toolkits:
        evidence = f"The toolkits are not in /etc/ld.so.conf.d, because {controllers[0]}."
        fix = f"Run `{controllers[0].fix}` on the host, or set ldconfig = false."
        session.note(Finding("prefix-not-trusted", "warning", evidence, fix))
    return bool(stack.ldconfig) or not controllers


def _check_root_execution(session: Session, stack: Stack, target: Target, prefix: str) -> None:
    """Root runs the checks if it is the SSH user, and the profile if that is everyone's or root's."""
    login = session.shell.login
    if login.user != "root" and not stack.profile.everyone and "root" not in (stack.profile.users or ()):
        return
    # The run repairs the owner of gpurig's own toolkits, but `verify` would run them as they are.
    checked = [each for each in target.toolkits if each.origin == "existing" or login.user == "root"]
    toolkits = [_get_toolkit_path(each.path, each.version, prefix, login) for each in checked]
    controllers = list_controllers(session, [f"{prefix}/etc/gpurig", *toolkits])
    if controller := find_blocking_controller(session, controllers):
        raise InputError(
            f"Root would run this stack's programs or its profile, but {controller}. Run `{controller.fix}` "
            "on the host, or use only ordinary accounts as the SSH user and in profile.users."
        )


def _within_reach(
    session: Session, stack: Stack, system: System, machine: Machine, *, has_kernel: bool
) -> Stack:
    """The stack without the parts that are not this host's to have."""
    if system.is_mac and (why := why_no_cuda_on(machine, tables.load())):
        if stack.cuda or stack.driver:
            evidence = f"{why}. The driver and the toolkits are left out, and environments use the CPU."
            session.note(Finding("cuda-cannot-run", "warning", evidence, "Use Linux for GPU work."))
        return stack.model_copy(update={"driver": None, "cuda": (), "gpus": ()})
    if stack.driver and not system.is_mac and (system.guest_of or not has_kernel):
        evidence = (
            f"In {system.guest_of or 'a container'} the kernel is another's, so the driver is left alone."
        )
        session.note(
            Finding("driver-not-ours", "warning", evidence, "Install the driver on the machine that runs it.")
        )
        # Where none is loaded, the versions are those for the driver that its host would get.
        return stack.model_copy(update={"driver": None}) if machine.driver else stack
    return stack


def _reaches_outside(stack: Stack, asked: Stack, login: Login) -> bool:
    others = set(stack.profile.users or ()) - {login.user}
    return bool(
        stack.driver
        or stack.xcode
        or (asked.driver and asked.driver.container_toolkit)
        or stack.profile.everyone
        or others
        or any(env.system_packages for env in stack.env.values())
    )


def _compare(session: Session, locked: Entry, target: Target, machine: Machine) -> None:
    versions = {toolkit.version for toolkit in locked.toolkits}
    pinned = [env for env in target.envs if env.name in locked.envs]
    # An environment that was built by hand may be in no lock, and nor then is its toolkit.
    versions |= {
        cuda for env in target.envs if env not in pinned for cuda in (env.cuda or "", *env.extra_cuda)
    }
    differing = [f"CUDA {toolkit.version}" for toolkit in target.toolkits if toolkit.version not in versions]
    differing += [f"Python {env.python}" for env in pinned if env.python != locked.envs[env.name].python]
    if differing:
        raise InputError(
            f"The locked versions do not fit this host, which needs {differing[0]}. Run `gpurig lock` again."
        )
    if locked.driver and machine.driver and not within(machine.driver, locked.driver.version):
        evidence = f"The lock has driver {locked.driver.version}, and the distribution gave {machine.driver}."
        session.note(
            Finding("driver-differs-from-lock", "warning", evidence, "Run `gpurig lock` to accept it.")
        )
