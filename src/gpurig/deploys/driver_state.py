"""All that the driver's steps decide from, read once."""

from dataclasses import dataclass
from typing import Any

from gpurig.deploys.site import Site
from gpurig.engine.session import Session
from gpurig.facts.boot import DefaultKernelProbe, SecureBoot, SecureBootProbe
from gpurig.facts.drivers import DriverFiles, DriverProbe
from gpurig.facts.kernels import Kernel, KernelsProbe, next_kernel, running_and_next
from gpurig.facts.probe import Probe
from gpurig.facts.system import System, SystemProbe
from gpurig.platforms.base import Platform


@dataclass(frozen=True)
class DriverState:
    system: System
    files: DriverFiles
    kernels: tuple[Kernel, ...]  # those that need a module, oldest first
    booting: Kernel
    secure_boot: SecureBoot | None

    @property
    def releases(self) -> tuple[str, ...]:
        return tuple(kernel.release for kernel in self.kernels)

    @property
    def built(self) -> Kernel | None:
        return next((kernel for kernel in (self.booting, *self.kernels) if kernel.module), None)

    @property
    def version(self) -> str | None:
        """The installed driver's. A module can lag behind the source that it is built from."""
        files = self.files
        if files.library in files.sources:
            return files.library
        return self.built.module if self.built else next(reversed(files.sources), None)

    @property
    def modules(self) -> str | None:
        if self.built:
            return self.built.modules
        names = [name.split("-") for name in self.files.packages if "dkms" in name]
        return ("open" if "open" in names[0] else "proprietary") if names else None

    @property
    def anything(self) -> bool:
        return bool(self.files.method or self.built)


def probes(platform: Platform) -> list[Probe[Any]]:
    return [
        SystemProbe(),
        KernelsProbe(),
        DriverProbe(platform.manager, user="root"),
        DefaultKernelProbe(user="root"),
        SecureBootProbe(user="root"),
    ]


def state_of(session: Session, site: Site, *, afresh: bool = False) -> DriverState:
    look = session.look_again if afresh else session.observe
    system, installed, files, default, secure_boot = map(look, probes(site.platform))
    booting = next_kernel(installed, default)
    assert booting
    kernels = running_and_next(installed, system.kernel, default)
    if session.policy.reboot:
        # Archives drop the headers of old kernels, and this one is about to stop running.
        kernels = tuple(each for each in kernels if each is booting or each.headers or each.module)
    return DriverState(system, files, kernels, booting, secure_boot)
