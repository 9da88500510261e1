"""Finds toolkits for the libraries that installed wheels really load, whatever the catalog expected."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from gpurig.catalog import tables
from gpurig.catalog.rows import Soname
from gpurig.resolve import cudnn, drivers, toolkits
from gpurig.resolve.machine import Machine
from gpurig.resolve.needs import CudnnRange, Need, known_versions
from gpurig.resolve.order import at_least, major, newest_first
from gpurig.resolve.refusal import Refusal
from gpurig.resolve.rules import Conflict, first
from gpurig.resolve.site import Site
from gpurig.resolve.target import Target, Toolkit
from gpurig.stack.model import Stack
from gpurig.versions import shorten

_TOOLKIT = re.compile(
    r"lib(?:cudart|cublas(?:Lt)?|cufftw?|curand|cusolver|cusparse|cupti|nvrtc|nvJitLink|npp\w+|nvgraph|nvjpeg)"
    r"\.so\.(\d+(\.\d+)?)"
)
_CUDNN = re.compile(r"libcudnn\w*\.so\.(\d+)")


def toolkits_for(
    sonames: Iterable[str],
    stack: Stack,
    machine: Machine,
    target: Target,
    catalog: tables.Catalog | None = None,
) -> tuple[Toolkit, ...]:
    """The toolkits to add to the target, and those to replace in it, so that it provides these libraries.

    Libraries that are not part of CUDA or cuDNN, the driver's among them, are ignored.
    """
    site = Site(stack, machine, catalog or tables.load())
    names = sorted(set(sonames))
    wanted = {name: versions for name in names if (versions := _versions(name, site)) is not None}
    cudnns = {int(found[1]): name for name in reversed(names) if (found := _CUDNN.fullmatch(name))}
    have = {toolkit.version: toolkit for toolkit in target.toolkits}
    try:
        # The most specific name first, so that libcudart.so.10.1 settles where libcublas.so.10 comes from.
        for name in sorted(wanted, key=lambda name: len(wanted[name])):
            if not wanted[name] & have.keys():
                toolkit = _add(name, wanted, _with_driver(site, target))
                have[toolkit.version] = toolkit
        for number, name in cudnns.items():
            if not any(_cudnn_major(toolkit, site) == number for toolkit in have.values()):
                used = [
                    version for version in have if any(version in versions for versions in wanted.values())
                ]
                toolkit = _add_cudnn(name, number, used, have, _with_driver(site, target))
                have[toolkit.version] = toolkit
    except Conflict as conflict:
        raise Refusal(conflict.chain) from None
    return tuple(toolkit for toolkit in have.values() if toolkit not in target.toolkits)


def providers(
    sonames: Iterable[str],
    available: Sequence[Toolkit],
    machine: Machine,
    catalog: tables.Catalog | None = None,
) -> tuple[Toolkit, ...]:
    """Of these toolkits, in their order, the ones that a program needs on its library path."""
    site = Site(Stack(), machine, catalog or tables.load())
    found = set()
    for name in sonames:
        if cudnn_name := _CUDNN.fullmatch(name):
            fitting = [t.version for t in available if _cudnn_major(t, site) == int(cudnn_name[1])]
        else:
            fitting = [t.version for t in available if t.version in (_versions(name, site, t.version) or ())]
        found.update(fitting[:1])
    return tuple(toolkit for toolkit in available if toolkit.version in found)


def _versions(soname: str, site: Site, *more: str) -> set[str] | None:
    """The CUDA versions that have this library; None if it is none of CUDA's, or its name does not tell."""
    for row in site.catalog.rows(Soname):
        if row.soname == soname:
            pool = (*known_versions(site), *more)
            return {v for v in pool if at_least(v, row.first_cuda) and at_least(row.last_cuda, v)}
    found = _TOOLKIT.fullmatch(soname)
    return {found[1]} if found and found[2] else None


def _with_driver(site: Site, target: Target) -> Site:
    if not site.stack.driver:
        return drivers.left_alone(site).site
    options = drivers.managed(site.stack.driver, site)
    return next((option for option in options if option.driver == target.driver), options[0]).site


def _add(soname: str, wanted: dict[str, set[str]], site: Site) -> Toolkit:
    versions = sorted(
        wanted[soname],
        key=lambda v: (
            -sum(v in others for others in wanted.values()),
            not site.installed(v),
            newest_first(v),
        ),
    )
    if not versions:
        raise Conflict(f"a wheel loads {soname}", "no CUDA version in the catalog has it")
    needs = [Need(f"a wheel that loads {soname}", version) for version in versions]
    return toolkits.choose(versions, None, needs, site).toolkit


def _add_cudnn(soname: str, number: int, used: list[str], have: dict[str, Toolkit], site: Site) -> Toolkit:
    """Puts the cuDNN into a toolkit that the wheels load; if they load none, into any that takes it."""

    def attempt(version: str) -> Toolkit:
        need = Need(f"a wheel that loads {soname}", version, CudnnRange.since(str(number)))
        if not (toolkit := have.get(version)):
            return toolkits.choose([version], None, [need], site).toolkit
        if toolkit.cudnn:
            raise Conflict(
                f"a wheel loads {soname}",
                f"CUDA {version} has cuDNN {toolkit.cudnn.version}, and a toolkit holds one cuDNN",
            )
        listed = next((cuda for cuda in site.stack.cuda if shorten(cuda.version, 2) == version), None)
        return replace(toolkit, cudnn=cudnn.choose(toolkit, listed, [need], site)[0])

    return first(used or dict.fromkeys([*have, *sorted(known_versions(site), key=newest_first)]), attempt)


def _cudnn_major(toolkit: Toolkit, site: Site) -> int | None:
    if toolkit.cudnn:
        return major(toolkit.cudnn.version)
    installed = site.installed(toolkit.version)
    return major(installed.cudnn) if installed and installed.cudnn and toolkit.origin == "existing" else None
