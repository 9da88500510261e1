"""A host compiler that a toolkit's nvcc accepts."""

from dataclasses import dataclass
from functools import partial

from gpurig.deploys.site import Site
from gpurig.engine.session import current
from gpurig.engine.steps import Resource
from gpurig.facts.system import GccProbe
from gpurig.operations.conda import conda_recipe
from gpurig.operations.packages import Needs
from gpurig.operations.trees import Recipe, key_of
from gpurig.resolve.target import Toolkit
from gpurig.sources.pins import Pins
from gpurig.versions import numbers

_OLDEST_ON_CONDA = 8


@dataclass(frozen=True)
class HostCompiler:
    resources: tuple[Resource, ...]
    gcc: str
    gxx: str
    too_new: str | None = None  # its version, where none could be had that nvcc accepts

    @property
    def is_default(self) -> bool:
        return "/" not in self.gcc


def host_compiler(site: Site, toolkit: Toolkit | None) -> HostCompiler:
    """The system's own gcc if it will do; else the distribution's older one; else conda-forge's."""
    if site.system.is_mac:
        return HostCompiler((), "clang", "clang++")
    known, limit = site.platform.known, toolkit.max_gcc if toolkit else None
    own = current().observe(GccProbe()) or (known.gcc if known else "0")
    if not limit or numbers(own)[: len(numbers(limit))] <= numbers(limit):
        return HostCompiler((Needs(("g++",)),), "gcc", "g++")
    if site.privileged and (older := site.platform.packaged_gcc(limit)):
        return HostCompiler((Needs((f"g++-{older}",)),), f"/usr/bin/gcc-{older}", f"/usr/bin/g++-{older}")
    if numbers(limit)[0] < _OLDEST_ON_CONDA:
        return HostCompiler((Needs(("g++",)),), "gcc", "g++", too_new=own)
    label, recipe = f"gcc {limit} from conda-forge", partial(_from_conda, site, limit)
    tree = site.tree(site.private(f"gcc-{limit}"), label, key_of("gcc", limit), recipe, needs=("curl",))
    stem = f"{tree.path}/bin/{site.system.arch}-conda-linux-gnu"
    return HostCompiler((tree,), f"{stem}-gcc", f"{stem}-g++")


def _from_conda(site: Site, version: str, pins: Pins | None) -> Recipe:
    conda = site.conda(pins)
    return conda_recipe(conda, conda.solve(f"gxx_impl_{conda.subdir}={version}"), site.cache)
