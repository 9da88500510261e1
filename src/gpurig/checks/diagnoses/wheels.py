"""What an environment's wheels need of the host, from their own headers and from the catalog."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from packaging.version import InvalidVersion, Version

from gpurig.catalog import wheels
from gpurig.catalog.rows import GpuBuild, Soname
from gpurig.inspection.libraries import stem_of, version_of
from gpurig.inspection.pythons import PythonEnv
from gpurig.resolve.order import at_least, major
from gpurig.resolve.site import Site
from gpurig.versions import within

# The driver's own libraries are judged with the driver.
_DRIVERS = ("libcuda", "libnvidia-ml")


@dataclass(frozen=True)
class Framework:
    name: str
    version: str
    build: GpuBuild | None  # None: for the CPU, or not in the catalog

    def __str__(self) -> str:
        return f"{self.name} {self.version}".strip()


@dataclass(frozen=True)
class Demand:
    """A library that a package loads and the environment does not bring."""

    by: str
    soname: str
    vital: bool  # without it, the package cannot be imported
    found: bool = False  # by a path that is built into the package, or by the loader's cache
    of_framework: bool = True  # or of one of its add-ons


def parsed(version: str) -> Version | None:
    try:
        return Version(version.replace("_", "+"))
    except InvalidVersion:
        return None


def frameworks(env: PythonEnv, site: Site) -> list[Framework]:
    known = wheels.packages(site.catalog)
    return [
        Framework(name, version, _build(name, version, env, site))
        for name, version in sorted(env.packages.items())
        if name in known
    ]


def _build(name: str, version: str, env: PythonEnv, site: Site) -> GpuBuild | None:
    if not (release := parsed(version)) or not env.has_makers_wheel(name):
        return None
    builds = [
        row
        for row in site.catalog.rows(GpuBuild)
        if row.package == name and site.platform in row.platforms and release.base_version in row.versions
    ]
    if name == "torch":
        builds = [row for row in builds if env.torch_cuda and within(env.torch_cuda, row.cuda)]
    elif name == "jax":
        builds = [row for row in builds if f"jax-{row.extra}-plugin" in env.packages]
    return builds[0] if len(builds) == 1 else None


def _runtime_of(cuda: str, site: Site) -> str:
    rows = (row for row in site.catalog.rows(Soname) if stem_of(row.soname) == "libcudart")
    fitting = (row.soname for row in rows if at_least(cuda, row.first_cuda) and at_least(row.last_cuda, cuda))
    return next(fitting, f"libcudart.so.{cuda}")


def demands(env: PythonEnv, site: Site) -> list[Demand]:
    installed = frameworks(env, site)
    found = list(_linked(env, {wheels.family(each.name): str(each) for each in installed}))
    silent = [each for each in installed if all(demand.by != str(each) for demand in found)]
    found += [*_opened(framework, site) for framework in silent]
    return [demand for demand in found if demand.soname not in env.brings]


def _linked(env: PythonEnv, names: dict[str, str]) -> Iterator[Demand]:
    for package in dict.fromkeys(need.package for need in env.needs):
        needs = [n for n in env.needs if n.package == package and stem_of(n.soname) not in _DRIVERS]
        framework = names.get(package.removesuffix("_core"))
        # Other packages often have optional parts, and are lost only if nothing that they need is there.
        vital = bool(framework) or not any(need.found or need.soname in env.brings for need in needs)
        # A package with one library for each CUDA picks among them when it runs.
        if len({stem_of(need.soname) for need in needs}) == len(needs):
            for need in needs:
                yield Demand(framework or package, need.soname, vital, need.found, bool(framework))


def _opened(framework: Framework, site: Site) -> list[Demand]:
    """Libraries that are opened by name, which no header shows. PyTorch always brings its own."""
    build, vital = framework.build, framework.name in ("tensorflow-gpu", "blocksparse")
    if not build or framework.name == "torch" or not (vital or site.gpus):
        return []
    cudnn = [f"libcudnn.so.{major(build.cudnn)}"] if build.cudnn else []
    return [Demand(str(framework), soname, vital) for soname in (_runtime_of(build.cuda, site), *cudnn)]


def brought(env: PythonEnv, stem: str) -> str | None:
    """The version of a CUDA library that the environment has a package of."""
    pattern, packages = rf"(nvidia-|lib)?{stem[3:].lower()}(-cu\d+)?", {**env.conda, **env.packages}
    return next((version for name, version in packages.items() if re.fullmatch(pattern, name)), None)


def described(env: PythonEnv, site: Site) -> str:
    own = [name for name in env.brings if stem_of(name) in ("libcudart", "libcudnn") and version_of(name)]
    parts = {
        "built with CUDA": env.torch_cuda,
        "brings": ", ".join(sorted(name for name in own if not name.startswith(tuple(f"{n}." for n in own)))),
        "needs": ", ".join(sorted({demand.soname for demand in demands(env, site)})),
    }
    first = ", ".join([f"Python {env.python}", *map(str, frameworks(env, site))])
    return "; ".join([first, *(f"{label} {text}" for label, text in parts.items() if text)])
