"""Debian and Ubuntu."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from gpurig.facts.dpkg import AptSource, DpkgProbe
from gpurig.platforms.base import Extras, Platform, suffixed
from gpurig.resolve.target import Driver
from gpurig.versions import numbers

NON_FREE = "/etc/apt/sources.list.d/gpurig-non-free.list"


@dataclass(frozen=True)
class Debian(Platform):
    manager: ClassVar[str] = "apt"
    shared_startup: ClassVar[Mapping[str, tuple[str, str]]] = {
        **Platform.shared_startup,
        "bash": ("/etc/bash.bashrc", "sh"),
        "zsh": ("/etc/zsh/zshenv", "sh"),
        "tcsh": ("/etc/csh/cshrc.d/gpurig", "csh"),
    }

    def packages_probe(self) -> DpkgProbe:
        return DpkgProbe()

    def packages_for(self, command: str) -> tuple[str, ...]:
        packages = {"ar": ("binutils",), "curl": ("curl", "ca-certificates"), "xz": ("xz-utils",)}
        return packages.get(command, (command,))

    def driver_packages(self, driver: Driver, extras: Extras) -> tuple[str, ...]:
        names = self._from_nvidia(driver, extras) if driver.source == "repo" else self._own(driver, extras)
        return (*names, *[self._fabric_manager(driver)] * driver.fabric_manager)

    def _own(self, driver: Driver, extras: Extras) -> list[str]:
        # Debian keeps the branches before its own under other names.
        if driver.branch == {"11": "470", "12": "535", "13": "550"}.get(
            self.system.os_version, driver.branch
        ):
            series, cuda = "nvidia", "libcuda1"
        else:
            series = "nvidia-legacy-390xx" if driver.branch == "390" else f"nvidia-tesla-{driver.branch}"
            cuda = f"lib{series}-cuda1"
        return [
            "nvidia-open-kernel-dkms" if driver.modules == "open" else f"{series}-kernel-dkms",
            f"{series}-smi",
            cuda,
            *[f"{series}-driver"] * extras.display,
            *[f"lib{series}-cfg1", "nvidia-persistenced"] * extras.persistence,
        ]

    def _from_nvidia(self, driver: Driver, extras: Extras) -> list[str]:
        tools = ["nvidia-driver-cuda"] if int(driver.branch) >= 560 else ["nvidia-smi", "libcuda1"]
        return [
            "nvidia-kernel-open-dkms" if driver.modules == "open" else "nvidia-kernel-dkms",
            *tools,
            *["nvidia-driver"] * extras.display,
            *["nvidia-persistenced"] * extras.persistence,
        ]

    def _fabric_manager(self, driver: Driver) -> str:
        return suffixed("nvidia-fabricmanager", driver, 580 if driver.source == "repo" else 9999)

    def headers_of(self, kernel: str) -> str:
        return f"linux-headers-{kernel}"

    def future_headers(self, kernels: Sequence[str], installed: Collection[str]) -> list[str]:
        flavours = {_flavour(kernel) for kernel in kernels}
        # Ubuntu's rolling kernels have names such as linux-image-generic-hwe-22.04.
        images = [name.removeprefix("linux-image-") for name in installed if name.startswith("linux-image-")]
        return [f"linux-headers-{name}" for name in images if name.partition("-hwe-")[0] in flavours]

    def driver_sources(self, sources: Sequence[AptSource]) -> list[str]:
        """The lines that add Debian's non-free parts to those of its archives that lack them."""
        wanted = ["contrib", "non-free"] + ["non-free-firmware"] * (self.system.os_version != "11")
        theirs = [source for source in sources if source.file != NON_FREE]
        entries = []
        for source in filter(self._is_own_archive, theirs):
            same = [
                s for s in theirs if (s.uri.rstrip("/"), s.suite) == (source.uri.rstrip("/"), source.suite)
            ]
            if lacking := [part for part in wanted if not any(part in other.components for other in same)]:
                options = [f"[{' '.join(source.options)}]"] if source.options else []
                entries.append(" ".join(["deb", *options, source.uri, source.suite, *lacking]))
        return list(dict.fromkeys(entries))

    def _is_own_archive(self, source: AptSource) -> bool:
        keys = [option for option in source.options if option.startswith("signed-by=")]
        return (
            "main" in source.components
            and bool(
                re.fullmatch(f"({self.system.codename}|(old)*stable)(-updates|-security)?", source.suite)
            )
            and all("debian-archive" in key for key in keys)
        )


@dataclass(frozen=True)
class Ubuntu(Debian):
    signs_modules: ClassVar[bool] = True

    def _own(self, driver: Driver, extras: Extras) -> list[str]:
        if numbers(self.system.os_version) < (18,):
            return [f"nvidia-{driver.branch}", f"libcuda1-{driver.branch}", "nvidia-modprobe"]
        series = driver.branch if driver.branch == "390" else f"{driver.branch}-server"
        modules = f"{series}-open" if driver.modules == "open" else series
        if extras.signed_for:
            lead = [f"nvidia-headless-no-dkms-{modules}"]
            lead += [f"linux-modules-nvidia-{modules}-{kernel}" for kernel in extras.signed_for]
        else:
            lead = [f"nvidia-dkms-{modules}", f"nvidia-headless-{modules}"]
        return [*lead, f"nvidia-utils-{series}", *[f"nvidia-driver-{modules}"] * extras.display]

    def _from_nvidia(self, driver: Driver, extras: Extras) -> list[str]:
        if driver.modules == "proprietary":
            return [suffixed("cuda-drivers", driver, 590)]
        if int(driver.branch) < 560:
            return [f"nvidia-driver-{driver.branch}-open"]
        return [suffixed("nvidia-open", driver, 590)]

    def driver_sources(self, sources: Sequence[AptSource]) -> list[str]:
        """Ubuntu enables the part that holds the driver by itself."""
        return []


def _flavour(kernel: str) -> str:
    return re.sub(r"^\d[^-]*(-\d+)?-", "", kernel)
