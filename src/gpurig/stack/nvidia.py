"""The tables for NVIDIA's own software, and for the Xcode that it needs on a Mac."""

from typing import Literal, Self

from pydantic import model_validator

from gpurig.stack.tables import Abridged, Archived, key
from gpurig.stack.values import (
    DriverVersion,
    HostFolder,
    Name,
    Version,
    VersionOrAuto,
)


class Driver(Archived):
    version: DriverVersion = key(
        "auto",
        "A branch such as `535`, an exact version, or `none` to remove the driver. An `archive` needs "
        "an exact one.",
    )
    source: Literal["distro", "repo", "nvidia"] | None = key(
        None,
        "`distro`: Debian's or Ubuntu's packages. `repo`: NVIDIA's apt or dnf repository. `nvidia`: its"
        " runfile.",
        usually="the first of `distro` and `repo` that fits",
    )
    modules: Literal["auto", "open", "proprietary"] = key(
        "auto", "`open`, `proprietary`, or `auto` to go by the cards"
    )
    display: bool | None = key(
        None,
        "Also install the graphics libraries and the X driver",
        usually="where Xorg or Xwayland is installed",
    )
    persistence: bool = key(True, "Run the persistence daemon on hosts with a card")
    fabric_manager: bool | None = key(
        None,
        "Install it at the driver's version, and run it. It needs `repo`, or Ubuntu's packages.",
        usually="where there is an NVSwitch",
    )
    container_toolkit: bool = key(
        False,
        "Install NVIDIA's container toolkit, and add its runtime to Docker's `daemon.json`. Docker is "
        "restarted only if it lacks the runtime.",
    )

    @property
    def absent(self) -> bool:
        return self.version == "none"

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.archive or self.sha256) and "." not in self.version:
            raise ValueError("say which version the file holds, such as 570.211.01")
        if self.sha256 and not self.archive and self.source != "nvidia":
            raise ValueError('sha256 belongs with an archive, or with source = "nvidia"')
        if self.absent and (self.container_toolkit or self.fabric_manager):
            raise ValueError('version = "none" removes the driver, which those services need')
        return self


class Xcode(Archived):
    version: Version = key(..., "Select this version")


class Cudnn(Abridged):
    version: VersionOrAuto = key("auto", "`9`, `9.10` or `9.10.2`")
    source: Literal["nvidia", "conda-forge"] | None = key(
        None, "`nvidia` or `conda-forge`", usually="conda-forge for a toolkit from there, else `nvidia`"
    )

    @model_validator(mode="after")
    def _archive_has_version(self) -> Self:
        if self.archive and self.version == "auto":
            raise ValueError("say which version the archive holds")
        return self


class Cuda(Archived):
    version: VersionOrAuto = key("auto", "`12`, `12.9` or `12.9.1`")
    source: Literal["nvidia", "conda-forge", "repo"] = key(
        "nvidia",
        "`nvidia`: redistributable archives from 11.4, runfiles before. `conda-forge`: with nvcc from "
        "12.0, run-time libraries before. `repo`: the toolkit's packages from NVIDIA's repository, "
        "always in `/usr/local`, and never one that brings a driver.",
    )
    components: tuple[Name, ...] | None = key(
        None,
        "Names from NVIDIA's manifest, or of conda-forge's or the repository's packages",
        usually="the whole toolkit, without Nsight",
        min_length=1,
    )
    path: HostFolder | None = key(None, "An existing toolkit somewhere else")
    cudnn: Cudnn | None = key(None, "A version, `auto`, or a table")
    samples: bool = key(
        False,
        "Give each profile user NVIDIA's samples in `~/NVIDIA_CUDA-X.Y_Samples`, with deviceQuery, "
        "vectorAdd and bandwidthTest built in `bin`. They are the user's from then on.",
    )
    compiler: bool | None = key(
        None,
        "Provide an older gcc where the host's is too new. `false` also drops the warning.",
        usually="yes, but for a toolkit that was there before, or is from an `archive` and has no `samples`",
    )

    @model_validator(mode="after")
    def _given_toolkit_has_version(self) -> Self:
        if (self.archive or self.path) and "." not in self.version:
            raise ValueError("say which version this toolkit is, such as 12.9")
        if (self.archive or self.path) and self.components:
            raise ValueError("components can only be chosen from NVIDIA's downloads or conda-forge")
        if self.sha256 and not self.archive:
            raise ValueError("sha256 belongs with an archive")
        return self
