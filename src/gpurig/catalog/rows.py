"""One class per catalog file. The fields are its columns; those with a default may be left empty."""

from dataclasses import dataclass
from typing import ClassVar, dataclass_transform

from gpurig.catalog import cells


@dataclass_transform(frozen_default=True, kw_only_default=True, eq_default=False)
def _row[T](kind: type[T]) -> type[T]:
    # Rows are compared by identity, which spares every run the time to generate unused methods.
    return dataclass(frozen=True, kw_only=True, eq=False, repr=False)(kind)


@_row
class Row:
    table: ClassVar[str]
    key: ClassVar[tuple[str, ...]]  # a user's row replaces the built-in row that agrees in these columns

    source: cells.Text
    unverified: cells.Text = ""  # the columns that rest on memory or inference


@_row
class Gpu(Row):
    table, key = "gpus", ("pci_id",)
    pci_id: cells.PciId = ""
    name: cells.Text  # several are separated by " | "
    capability: cells.Capability


@_row
class Architecture(Row):
    table, key = "architectures", ("capability",)
    capability: cells.Capability
    name: cells.Text
    min_driver: cells.Version
    modules: cells.Modules
    min_cuda: cells.Version  # older libraries fail or compute wrongly on it
    native_cuda: cells.Version  # the first nvcc with this target
    min_cudnn: cells.Version = "0"


@_row
class DriverBranch(Row):
    table, key = "drivers", ("branch",)
    branch: cells.Version
    latest: cells.Version
    min_capability: cells.Capability
    modules: cells.Modules  # NVIDIA's default first


@_row
class PackagedDriver(Row):
    table, key = "distro-drivers", ("os", "os_version", "branch")
    os: cells.Package
    os_version: cells.Version
    branch: cells.Version
    modules: cells.Modules
    platforms: cells.Platforms
    default: cells.Flag = False


@_row
class Repository(Row):
    table, key = "nvidia-repos", ("os", "os_version")
    os: cells.Package  # rhel also stands for Rocky and Alma
    os_version: cells.Version
    folder: cells.Package
    platforms: cells.Platforms
    branches: cells.Versions = ()
    first_cuda: cells.Version
    last_cuda: cells.Version = ""  # empty: it still gets new releases


@_row
class System(Row):
    table, key = "systems", ("os", "os_version")
    os: cells.Package
    os_version: cells.Version
    glibc: cells.Version
    gcc: cells.Version
    older_gcc: cells.Versions = ()  # those that it also packages


@_row
class Cuda(Row):
    table, key = "cuda", ("release",)
    release: cells.Version
    driver: cells.Version  # the driver that NVIDIA pairs with it
    min_driver: cells.Version  # the floor under minor-version compatibility
    max_gcc: cells.Version
    min_capability: cells.Capability
    manifest: cells.Flag = False  # whether redistrib_<release>.json exists
    url: cells.Address = ""  # the x86_64 runfile
    sha256: cells.Sha256 = ""
    avoid: cells.Text = ""  # why "auto" passes it over


@_row
class MacCuda(Row):
    table, key = "cuda-macos", ("release",)
    release: cells.Version
    macos: cells.Versions
    max_xcode: cells.Version
    url: cells.Address
    sha256: cells.Sha256 = ""


@_row
class Cudnn(Row):
    table, key = "cudnn", ("release", "cuda", "platform")
    release: cells.Version
    cuda: cells.Version  # a bare major version covers all of its releases
    platform: cells.Platform
    min_capability: cells.Capability
    url: cells.Address
    sha256: cells.Sha256 = ""


@_row
class CondaPackage(Row):
    table, key = "conda-forge", ("package", "version", "cuda")
    package: cells.Package  # cuda-nvcc, cudatoolkit, cudnn, bazel or gxx
    version: cells.Version
    cuda: cells.Version = ""
    platforms: cells.Platforms
    glibc: cells.Version = "0"


@_row
class Python(Row):
    table, key = "python", ("version",)
    version: cells.Version
    released: cells.Day
    platforms: cells.Platforms = ()  # where conda-forge has it


@_row
class Bazel(Row):
    table, key = "bazel", ("version",)
    version: cells.Version
    dist_sha256: cells.Sha256  # of bazel-<version>-dist.zip


@_row
class TestedBuild(Row):
    table, key = "tensorflow", ("version", "os")
    version: cells.Version
    os: cells.Package
    python: cells.Versions
    compiler: cells.Text = ""
    bazel: cells.Version = ""
    cuda: cells.Version
    cudnn: cells.Version
    era: cells.Era


@_row
class CompilerRange(Row):
    table, key = "compilers", ("package", "versions")
    package: cells.Package
    versions: cells.Range
    min_gcc: cells.Version = ""
    max_gcc: cells.Version = ""
    max_glibc: cells.Version = ""  # the newest whose headers the source compiles with
    sysroot: cells.Version = "2.17"  # the glibc that a compiler from conda-forge builds against
    clang: cells.Version = ""  # the major version; where it is set, gcc is not used
    max_capability: cells.Capability = ""  # the highest that the build rules accept
    cuda: cells.Versions = ()  # the only CUDA releases that the build rules accept; empty: any


@_row
class Release(Row):
    table, key = "releases", ("package", "version")
    package: cells.Package
    version: cells.Version
    released: cells.Day
    python: cells.Versions
    platforms: cells.Platforms = ()  # empty: pure Python, which may also run on other Pythons than those
    glibc: cells.Version = "0"
    needs: cells.Pin = None  # the framework that an add-on was built against


@_row
class GpuBuild(Row):
    table, key = "builds", ("package", "versions", "cuda", "platforms")
    package: cells.Package
    versions: cells.Range
    cuda: cells.Version
    platforms: cells.Platforms
    cudnn: cells.Version = ""  # the oldest that it takes
    cudnn_below: cells.Version = ""  # empty: the next major version
    capabilities: cells.Targets = ()  # empty: all that its CUDA supports
    bundled: cells.Flag = False  # whether pip brings the CUDA libraries
    extra: cells.Package = ""  # the pip extra that brings them
    backend: cells.Package = ""  # the variant on PyTorch's index; empty for the default wheel
    compiler: cells.Flag = False  # whether it compiles kernels on the host


@_row
class Soname(Row):
    table, key = "sonames", ("soname",)
    soname: cells.Text  # one that is not listed and ends in X.Y belongs to CUDA X.Y
    first_cuda: cells.Version
    last_cuda: cells.Version


@_row
class Limit(Row):
    table, key = "limits", ("package", "versions", "pin")
    package: cells.Package
    versions: cells.Range
    pin: cells.Pin
    below_capability: cells.Capability = ""  # only with a card older than this
    strict: cells.Flag = False  # a limit that is not strict yields to the user's own requirement
    reason: cells.Text


@_row
class Note(Row):
    table, key = "notes", ("package", "os", "note")
    package: cells.Package
    versions: cells.Range
    os: cells.Package = ""
    note: cells.Text
