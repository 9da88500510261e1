"""What an environment asks for, read from its pip and conda lists."""

import re
from dataclasses import dataclass, replace

from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from gpurig.resolve.pythons import DEFAULT_PYTHON
from gpurig.resolve.site import Site
from gpurig.stack import model
from gpurig.versions import shorten

_CONDA_SPEC = re.compile(r"(?:[\w./-]+::)?([\w.-]+)\s*((?:[<>!~=]*\s*\d[\w.*]*,?\s*?)*)")
_CONDA_NAMES = {"pytorch": "torch", "pytorch-gpu": "torch", "pytorch-cpu": "torch"}


@dataclass(frozen=True)
class Request:
    name: str
    text: str  # as written; empty for a package that only another one asks for
    versions: SpecifierSet
    extras: frozenset[str] = frozenset()
    variant: str = ""  # "cu118" of torch==2.5.1+cu118
    from_url: bool = False
    from_conda: bool = False
    listed: bool = True  # False: only another package, or a build, asks for it

    @property
    def exact(self) -> str | None:
        pins = [pin.version for pin in self.versions if pin.operator == "==" and "*" not in pin.version]
        return pins[0] if pins else None


def read(env: model.Env, site: Site) -> dict[str, Request]:
    found: dict[str, Request] = {}
    for request in (*(_pip(text, env, site) for text in env.packages), *map(_conda, env.conda)):
        if request and (earlier := found.get(request.name)):
            found[request.name] = replace(
                earlier,
                text=f"{earlier.text} and {request.text}",
                versions=earlier.versions & request.versions,
                extras=earlier.extras | request.extras,
                variant=earlier.variant or request.variant,
                from_url=earlier.from_url or request.from_url,
            )
        elif request:
            found[request.name] = request
    return found


def overlap(one: SpecifierSet, other: SpecifierSet) -> bool:
    """Whether some version is in both ranges. If one is, then so is a bound, or a version just above one."""
    both = one & other
    try:
        bounds = [Version(pin.version.removesuffix(".*")) for pin in both]
    except InvalidVersion:
        return True
    probes = [Version("0"), *bounds, *(Version(f"{bound.base_version}.0.0.1") for bound in bounds)]
    return any(both.contains(probe, prereleases=True) for probe in probes)


def _pip(text: str, env: model.Env, site: Site) -> Request | None:
    requirement = Requirement(text)
    if requirement.marker and not requirement.marker.evaluate(_marker_values(env, site)):
        return None
    local = re.search(r"\+([\w.]+)", str(requirement.specifier))
    return Request(
        canonicalize_name(requirement.name),
        f"{requirement.name} by address" if requirement.url else text,  # an address may hold a password
        SpecifierSet(re.sub(r"\+[\w.]+", "", str(requirement.specifier))),
        frozenset(canonicalize_name(extra) for extra in requirement.extras),
        variant=local[1] if local else "",
        from_url=bool(requirement.url),
    )


def _conda(text: str) -> Request | None:
    if not (found := _CONDA_SPEC.match(text)):
        return None
    name, versions = canonicalize_name(found[1]), found[2].replace(" ", "").rstrip(",")
    # To conda, "=0.9" and "0.9" mean every 0.9.x.
    if loose := re.fullmatch(r"=?(\d+(?:\.\d+)*)(?:\.?\*)?(?:=.*)?", versions):
        versions = f"=={loose[1]}.*"
    try:
        specifier = SpecifierSet(versions)
    except InvalidSpecifier:
        specifier = SpecifierSet()
    return Request(_CONDA_NAMES.get(name, name), text, specifier, from_conda=True)


def _marker_values(env: model.Env, site: Site) -> dict[str, str]:
    python = env.python if "." in env.python else DEFAULT_PYTHON
    return {
        "os_name": "posix",
        "sys_platform": "darwin" if site.is_mac else "linux",
        "platform_system": "Darwin" if site.is_mac else "Linux",
        "platform_machine": site.machine.arch,
        "python_version": shorten(python, 2),
        "python_full_version": python,
    }
