"""What the resolver knows of a machine, whether it was probed or described on the command line."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class InstalledToolkit:
    version: str  # "12.9"
    release: str | None = None  # "12.9.1", known where gpurig installed it
    cudnn: str | None = None  # "9.10.2"
    managed: bool = False  # False: it was there before, and is used as it is


@dataclass(frozen=True)
class InstalledEnv:
    python: str  # "3.12.4"
    packages: Mapping[str, str] = field(default_factory=dict)  # canonical name -> version


@dataclass(frozen=True)
class Machine:
    os: str  # the ID of os-release ("debian", "ubuntu", "rocky"), or "macos"
    os_version: str  # "12", "22.04", "10.13"
    arch: str = "x86_64"  # or "aarch64"
    glibc: str | None = None  # None: whatever that system ships
    gpus: tuple[str, ...] = ()  # each a PCI id ("10de:1b06") or a name ("GTX 1080 Ti")
    driver: str | None = None  # the installed driver's version
    driver_modules: str | None = None  # "open" or "proprietary"
    nvswitch: bool = False
    toolkits: tuple[InstalledToolkit, ...] = ()  # under the prefix; the one that PREFIX/cuda names is first
    envs: Mapping[str, InstalledEnv] = field(default_factory=dict)
    gcc: str | None = None  # "12.2.0"; None: whatever that system ships
