"""One host's view of a stack: the versions that fit it, where things go, and who writes them."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from gpurig.engine.session import SYSTEM_WORKDIR
from gpurig.engine.shell import Login
from gpurig.facts.envs import EnvState
from gpurig.facts.system import System
from gpurig.lock.model import Entry
from gpurig.operations.files import Owner
from gpurig.operations.trees import Recipe, Tree
from gpurig.platforms import platform_of
from gpurig.platforms.base import Platform
from gpurig.resolve.machine import Machine
from gpurig.resolve.target import Env, Target, Toolkit
from gpurig.sources.conda import Channel
from gpurig.sources.download import Download
from gpurig.sources.pins import Pins
from gpurig.stack.model import Stack

ROOT = Owner("root", f"{SYSTEM_WORKDIR}/backups")
MAC_TOOLKITS = "/Developer/NVIDIA"


@dataclass(frozen=True)
class Site:
    stack: Stack
    target: Target
    locked: Entry | None
    system: System
    machine: Machine
    envs: Mapping[str, EnvState]
    login: Login
    prefix: str
    owner: Owner  # of the prefix
    system_wide: bool  # the toolkits are made known to the dynamic loader
    privileged: bool  # root is used, so missing packages can be installed
    kernels: tuple[str, ...] = ()  # the running one and the newest, if they are this system's own

    @property
    def owns_driver(self) -> bool:
        return bool(self.kernels) and not self.system.guest_of

    @property
    def platform(self) -> Platform:
        return platform_of(self.system)

    @property
    def state(self) -> str:
        return f"{self.prefix}/var/gpurig"

    @property
    def cache(self) -> str:
        return f"{self.state}/cache"

    @property
    def users(self) -> tuple[str, ...]:
        """Those whose own dotfiles are set up."""
        profile = self.stack.profile
        if profile.users is not None:
            return tuple(dict.fromkeys(profile.users))
        return () if profile.everyone else (self.login.user,)

    def conda(self, pins: Pins | None) -> Channel:
        system = self.system
        arch = "64" if system.arch == "x86_64" else "arm64" if system.is_mac else system.arch
        subdir, version = (
            (f"osx-{arch}", system.os_version) if system.is_mac else (f"linux-{arch}", system.glibc)
        )
        return Channel(self.stack.mirrors.conda_forge, subdir, version, pins.files if pins else None)

    def toolkit(self, version: str) -> Toolkit:
        return next(toolkit for toolkit in self.target.toolkits if toolkit.version == version)

    def toolkits_of(self, env: Env) -> tuple[str, ...]:
        return (env.cuda, *env.extra_cuda) if env.cuda else ()

    def path_of(self, toolkit: Toolkit) -> str:
        if toolkit.path:
            return expand(toolkit.path, self.login)
        # NVIDIA's packages and its installer for macOS have one place each.
        if self.system.is_mac:
            return f"{MAC_TOOLKITS}/CUDA-{toolkit.version}"
        return f"{'/usr/local' if toolkit.origin == 'repo' else self.prefix}/cuda-{toolkit.version}"

    def owner_of(self, toolkit: Toolkit) -> Owner:
        return ROOT if toolkit.origin == "repo" or self.system.is_mac else self.owner

    @property
    def lib(self) -> str:
        """The folder of a toolkit's libraries."""
        return "lib" if self.system.is_mac else "lib64"

    def cached(self, file: Download) -> str:
        return f"{self.cache}/{file.sha256}"

    def private(self, name: str) -> str:
        """The folder of something that gpurig installs for its own use, or links to from elsewhere."""
        return f"{self.prefix}/lib/gpurig/{name}"

    def lock_name(self, path: str) -> str:
        return path.removeprefix(f"{self.prefix}/")

    def pins(self, path: str) -> Pins | None:
        return self.locked.pins.get(self.lock_name(path)) if self.locked else None

    def tree(
        self, path: str, label: str, key: str, recipe: Callable[[Pins | None], Recipe], **more: Any
    ) -> Tree:
        return Tree(path, label, key, self.owner, self.cache, recipe, self.pins(path), **more)


def home_of(user: str) -> Owner:
    return Owner(user, "~/.local/state/gpurig/backups")


def expand(path: str, login: Login) -> str:
    return re.sub("^~", lambda _: login.home, path)
