"""RHEL, Rocky Linux and AlmaLinux. Their drivers come from NVIDIA's repository."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from gpurig.facts.rpm import RpmProbe
from gpurig.platforms.base import Extras, Platform, suffixed
from gpurig.resolve.target import Driver
from gpurig.versions import numbers


@dataclass(frozen=True)
class RedHat(Platform):
    manager: ClassVar[str] = "dnf"
    initramfs: ClassVar[str] = "/boot/initramfs-{}.img"
    shared_startup: ClassVar[Mapping[str, tuple[str, str]]] = {
        **Platform.shared_startup,
        "bash": ("/etc/bashrc", "sh"),
    }

    def packages_probe(self) -> RpmProbe:
        return RpmProbe()

    def packages_for(self, command: str) -> tuple[str, ...]:
        return ({"ar": "binutils", "g++": "gcc-c++"}.get(command, command),)

    def driver_packages(self, driver: Driver, extras: Extras) -> tuple[str, ...]:
        fabric = "nvidia-fabricmanager" if int(driver.branch) >= 580 else "nvidia-fabric-manager"
        return (
            "kmod-nvidia-open-dkms" if driver.modules == "open" else "kmod-nvidia-latest-dkms",
            "nvidia-driver-cuda",
            *["nvidia-driver"] * extras.display,
            *["nvidia-persistenced"] * extras.persistence,
            *[fabric, suffixed("libnvidia-nscq", driver, 580)] * driver.fabric_manager,
        )

    def headers_of(self, kernel: str) -> str:
        release, _, variant = kernel.partition("+")
        return f"kernel-{variant}-devel-{release}" if variant else f"kernel-devel-{release}"

    def future_headers(self, kernels: Sequence[str], installed: Collection[str]) -> list[str]:
        return ["kernel-devel-matched"] if numbers(self.system.os_version) >= (9,) else []
