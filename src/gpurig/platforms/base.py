"""A Linux system of which gpurig knows nothing more. Everything inside the prefix works on it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, NoReturn

from gpurig.catalog import rows, tables
from gpurig.errors import ImpossibleStack
from gpurig.facts.dpkg import Package
from gpurig.facts.probe import Probe
from gpurig.facts.system import System
from gpurig.resolve.target import Driver
from gpurig.script import call
from gpurig.versions import numbers, within


@dataclass(frozen=True)
class Extras:
    """What a driver comes with, beyond its module, libcuda and nvidia-smi."""

    display: bool = False
    persistence: bool = False
    signed_for: tuple[str, ...] = ()  # kernels that take the distribution's signed module, in place of DKMS


@dataclass(frozen=True)
class Platform:
    system: System

    # The shell functions for its packages have this prefix.
    manager: ClassVar[str] = ""
    built_in: ClassVar[frozenset[str]] = frozenset()  # commands that it does not need
    signs_modules: ClassVar[bool] = False
    initramfs: ClassVar[str] = "/boot/initrd.img-{}"
    # The file that each shell reads for every user, and which profile it takes.
    shared_startup: ClassVar[Mapping[str, tuple[str, str]]] = {
        "login": ("/etc/profile.d/gpurig.sh", "sh"),
        "zsh": ("/etc/zshenv", "sh"),
        "fish": ("/etc/fish/conf.d/gpurig.fish", "fish"),
        "tcsh": ("/etc/profile.d/gpurig.csh", "csh"),
    }

    def packages_probe(self) -> Probe[dict[str, Package]]:
        self.unsupported()

    def packages_for(self, command: str) -> tuple[str, ...]:
        self.unsupported()

    def install(self, names: Sequence[str]) -> str:
        """The script that installs these packages, or installs them again."""
        return call(f"{self.manager}_install", *names)

    def driver_packages(self, driver: Driver, extras: Extras) -> tuple[str, ...]:
        """The first one has the driver's version."""
        self.unsupported()

    def headers_of(self, kernel: str) -> str:
        self.unsupported()

    def future_headers(self, kernels: Sequence[str], installed: Collection[str]) -> list[str]:
        """The packages that bring headers along with each new kernel."""
        return []

    @property
    def known(self) -> rows.System | None:
        system = self.system
        known = tables.load().rows(rows.System)
        return next((r for r in known if r.os == system.os and within(system.os_version, r.os_version)), None)

    def packaged_gcc(self, newest: str) -> str | None:
        """The newest version up to that one that the distribution has beside its own."""
        fitting = [
            each for each in (self.known.older_gcc if self.known else ()) if numbers(each) <= numbers(newest)
        ]
        return max(fitting, key=numbers, default=None)

    def unsupported(self) -> NoReturn:
        raise ImpossibleStack(
            f"gpurig cannot manage the packages of {self.system.os} {self.system.os_version}. "
            'Leave [driver], source = "repo" and system_packages out of the stack for this host.'
        )


def suffixed(name: str, driver: Driver, before: int) -> str:
    """NVIDIA's repository took the branch out of its package names, not all at once."""
    return f"{name}-{driver.branch}" if int(driver.branch) < before else name
