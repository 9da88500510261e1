"""What an environment needs of a toolkit."""

from dataclasses import dataclass, field

from gpurig.resolve.hardware import cuda_releases
from gpurig.resolve.order import at_least, major
from gpurig.resolve.site import Site
from gpurig.versions import numbers, shorten


@dataclass(frozen=True)
class CudnnRange:
    oldest: str
    below: str

    @classmethod
    def since(cls, oldest: str, below: str = "") -> CudnnRange:
        return cls(oldest, below or str(major(oldest) + 1))

    def holds(self, version: str) -> bool:
        return at_least(version, self.oldest) and numbers(version) < numbers(self.below)

    def __str__(self) -> str:
        return "cuDNN" if self == ANY_CUDNN else f"cuDNN from {self.oldest} and below {self.below}"


ANY_CUDNN = CudnnRange("0", "1000")


@dataclass(frozen=True)
class Need:
    by: str = field(compare=False)  # "tensorflow-gpu 1.8.0 in env.paper"
    cuda: str
    cudnn: CudnnRange | None = None
    compiler: bool = False


def serves(toolkit: str, built_with: str) -> bool:
    """Whether a toolkit has the libraries that a program built with another version loads."""
    # Library names are stable within a major version from 11.1; 11.0 alone has libcusolver.so.10.
    stable = numbers(built_with) >= (11, 1) and major(toolkit) == major(built_with)
    return toolkit == built_with or (stable and at_least(toolkit, built_with))


def listed_versions(site: Site) -> list[str]:
    """The toolkits whose version the stack spells out."""
    return [shorten(cuda.version, 2) for cuda in site.stack.cuda if "." in cuda.version]


def known_versions(site: Site) -> list[str]:
    """The stack's CUDA versions, the installed ones, then the catalog's. Each group is oldest first."""
    installed = [toolkit.version for toolkit in site.machine.toolkits]
    groups = sorted(listed_versions(site), key=numbers), sorted(installed, key=numbers)
    return list(dict.fromkeys([*groups[0], *groups[1], *cuda_releases(site.catalog)]))
