"""The resolver's answer: exact versions for one machine. The deploys read nothing else."""

from dataclasses import dataclass
from typing import Literal

from gpurig.stack import builds, model


@dataclass(frozen=True)
class Choice:
    subject: str  # "driver", "cuda", "env.paper python"
    value: str
    reason: str
    untested: bool = False  # possible, and spelled out by the user, but its makers never tested it


@dataclass(frozen=True)
class Archive:
    location: str  # an address, or the absolute path of a file on the controller
    sha256: str | None  # None only for a file on the controller


@dataclass(frozen=True)
class Driver:
    branch: str  # "535"
    version: str | None  # exact, where the user asked for one
    modules: Literal["open", "proprietary"]
    # "installed": no source offers it, so it is only looked after. "web": NVIDIA's driver for macOS.
    source: Literal["distro", "repo", "nvidia", "installed", "web"] = "distro"
    release: str = ""  # the exact version that is installed, or else the branch's latest
    fabric_manager: bool = False


@dataclass(frozen=True)
class Cudnn:
    version: str  # as exact as is known; its first three numbers are checked against the header
    origin: Archive | Literal["conda-forge"]  # NVIDIA's own downloads are archives from the catalog


@dataclass(frozen=True)
class Toolkit:
    version: str  # "12.9", as in PREFIX/cuda-12.9
    release: str  # "12.9.1"; for "redist", the label of NVIDIA's manifest
    origin: Archive | Literal["redist", "conda-forge", "repo", "existing"]  # a runfile or dmg is an Archive
    components: tuple[str, ...] | None = None
    path: str | None = None  # an existing toolkit outside the prefix
    cudnn: Cudnn | None = None
    max_gcc: str | None = None  # the newest gcc that this nvcc accepts
    max_xcode: str | None = None
    samples: bool = False


@dataclass(frozen=True)
class Compiler:
    # "stack": the build names a command. "distro": an older gcc that the distribution packages.
    source: Literal["system", "distro", "conda-forge", "stack", "unavailable"]
    family: Literal["gcc", "clang"]
    version: str = ""
    sysroot: str = ""  # for "conda-forge", the glibc version that it builds against
    blocker: str = ""  # for "unavailable", the constraints that no compiler satisfies

    def __str__(self) -> str:
        name = f"{'Clang' if self.family == 'clang' else 'gcc'} {self.version}".strip()
        if self.source == "conda-forge":
            return f"{name} from conda-forge, for glibc {self.sysroot}"
        return "none" if self.source == "unavailable" else name


@dataclass(frozen=True)
class Build:
    """A project that an environment builds from source."""

    wanted: builds.Source
    capabilities: tuple[str, ...]  # those that this host needs code for
    cuda: str | None  # the version of the toolkit; None for a build without CUDA
    compiler: Compiler


@dataclass(frozen=True)
class TensorFlowBuild(Build):
    wanted: builds.TensorFlow
    era: Literal["shell", "configure.py", "cuda-paths", "hermetic"]
    bazel: model.Bazel | None  # None: only the source's .bazelversion can tell
    tested_cuda: str
    declared_cuda: str  # the release that the build rules are told of: "12.8.1"; empty without CUDA


@dataclass(frozen=True)
class Env:
    name: str
    wanted: model.Env
    python: str  # "3.12"
    constraints: tuple[str, ...] = ()  # pip pins that the resolver adds: "torch==2.14.1"
    extra_packages: tuple[str, ...] = ()  # pip requirements that it adds: "jax[cuda12]"
    torch_backend: str | None = None  # "cu126" or "cpu"; None: the default index has the right wheel
    cuda: str | None = None  # the version of the toolkit it loads; None: its wheels bring their own
    tensorflow: TensorFlowBuild | None = None
    extra_cuda: tuple[str, ...] = ()  # further toolkits that it loads, where its wheels disagree
    conda_constraints: tuple[str, ...] = ()  # conda specs that the resolver adds: "theano=1.0"
    pytorch: Build | None = None
    torchvision: Build | None = None

    @property
    def builds(self) -> list[Build]:
        return [build for build in (self.tensorflow, self.pytorch, self.torchvision) if build]


@dataclass(frozen=True)
class Target:
    driver: Driver | None
    toolkits: tuple[Toolkit, ...]  # the stack's own in order, then those that environments need
    bazel: model.Bazel | None
    envs: tuple[Env, ...]
    choices: tuple[Choice, ...]
