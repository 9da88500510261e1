"""The NVIDIA driver as it lies on the disk, however it got there, and who is using it."""

from collections.abc import Mapping
from dataclasses import dataclass

from gpurig.facts.probe import Probe, fields, records
from gpurig.versions import numbers


@dataclass(frozen=True)
class DriverPackage:
    version: str  # without epoch and revision
    whole: bool  # False: its installation did not finish
    held: bool
    by_nvidia: bool  # from NVIDIA's repository
    damaged: str | None  # a file that is missing or altered


@dataclass(frozen=True)
class DriverFiles:
    packages: Mapping[str, DriverPackage]  # the set that must have one version
    tools: tuple[str, ...]  # packages such as nvidia-settings, which need not
    runfile: bool
    library: str | None  # the version of the libnvidia-ml that the loader finds
    sources: tuple[str, ...]  # the versions that DKMS can build, oldest first

    @property
    def method(self) -> str | None:
        """How it was installed, as a stack's `source` says it."""
        if self.runfile:
            return "nvidia"
        if not self.packages:
            return None
        return "repo" if any(package.by_nvidia for package in self.packages.values()) else "distro"


@dataclass(frozen=True)
class DriverProbe(Probe[DriverFiles]):
    manager: str  # Platform.manager

    about = "the driver's files"
    function = "probe_driver"

    def read(self, output: str) -> DriverFiles:
        one, many = fields(output), records(output)
        rows = [row.split() for row in many.get("package", ())]
        damaged = dict(row.split(" ", 1) for row in many.get("damaged", ()))
        return DriverFiles(
            packages={
                _native(name): DriverPackage(
                    version.rpartition(":")[2].partition("-")[0],
                    state == "whole",
                    hold == "held",
                    maker == "nvidia",
                    damaged.get(name),
                )
                for name, version, state, hold, maker, kind in rows
                if kind == "set"
            },
            tools=tuple(_native(row[0]) for row in rows if row[-1] == "tool"),
            runfile="runfile" in one,
            library=one.get("library") or None,
            sources=tuple(sorted(many.get("source", ()), key=numbers)),
        )


def _native(name: str) -> str:
    return name.removesuffix(":amd64").removesuffix(":arm64")


@dataclass(frozen=True)
class GpuUsersProbe(Probe[list[str]]):
    """The processes that have a GPU open, in words. Only root sees those of other users."""

    folders: tuple[str, ...] = ()  # if any, only those that have loaded a file from one of them

    about = "who uses the GPUs"
    function = "gpu_users"

    def read(self, output: str) -> list[str]:
        rows = (line.split(" ", 2) for line in output.split("\n") if line)
        return [f"{name} (process {pid} of {user})" for pid, user, name in rows]
