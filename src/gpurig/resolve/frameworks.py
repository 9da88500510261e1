"""Finds which releases and builds of a framework, with its add-ons, fit an environment."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product

from packaging.specifiers import SpecifierSet

from gpurig.catalog import wheels
from gpurig.catalog.rows import GpuBuild, Release
from gpurig.catalog.wheels import Wheel
from gpurig.resolve import pythons
from gpurig.resolve.hardware import cuda_doubts
from gpurig.resolve.needs import listed_versions, serves
from gpurig.resolve.requests import Request
from gpurig.resolve.rules import Conflict, narrow
from gpurig.resolve.site import Site
from gpurig.resolve.wheel_rules import Context, Pick, rules
from gpurig.versions import shorten

_GPU_ONLY = frozenset({"tensorflow-gpu", "blocksparse"})


@dataclass(frozen=True)
class Framework:
    request: Request
    addons: tuple[Request, ...]

    @property
    def requests(self) -> tuple[Request, ...]:
        return (self.request, *self.addons)


def asked_for(name: str, requests: Mapping[str, Request], site: Site) -> list[Framework]:
    if not requests:
        return []
    known = wheels.packages(site.catalog)
    main: dict[str, Request] = {}
    for request in requests.values():
        if request.name in known and not known[request.name]:
            other = main.setdefault(wheels.family(request.name), request)
            if other is not request:
                raise Conflict(
                    f"env.{name} asks for {other.text} and {request.text}",
                    "both install the same files, and overwrite each other",
                )
    addons = {request.name: base for request in requests.values() if (base := known.get(request.name))}
    for base in [*addons.values(), *(["theano"] if "pygpu" in requests else [])]:
        main.setdefault(wheels.family(base), Request(base, "", SpecifierSet(), listed=False))
    return [
        Framework(request, tuple(requests[a] for a, base in addons.items() if wheels.family(base) == family))
        for family, request in main.items()
    ]


def wants_gpu(framework: Framework, cuda: str, site: Site) -> bool:
    request = framework.request
    if cuda == "none" or request.variant == "cpu" or request.name.endswith("-cpu"):
        return False
    return bool(site.gpus) or cuda != "auto" or _names_gpu(framework)


def picks(framework: Framework, context: Context) -> list[Pick]:
    """What fits, best first. Nothing, if the catalog cannot judge and the user has left nothing to decide."""
    site, request = context.site, framework.request
    if request.from_url:
        return []
    gpu = wants_gpu(framework, context.env.cuda, site)
    options = []
    for wanted in (request, *(addon for addon in framework.addons if not addon.from_url)):
        known = _known(wanted, context)
        if not any(wheel.version in wanted.versions for wheel in known):
            if gpu and context.env.cuda == "auto":
                raise Conflict(
                    f"env.{context.name} asks for {wanted.text}",
                    f"the catalog has no such release, so it cannot tell which CUDA that takes."
                    f" Either give env.{context.name}.cuda, or describe the release."
                    f" {site.catalog.how_to_add(Release)} Its GPU builds go in {GpuBuild.table}.csv.",
                )
            return []
        options.append(known)
    if gpu and not _has_gpu_wheels(framework, options[0], context):
        gpu = False
    # An add-on that has no builds of its own, as torchvision, follows the framework's.
    options[1:] = [_for_gpu(known) or known if gpu else _for_cpu(known) for known in options[1:]]
    candidates = [
        (wheel, *addons)
        for wheel in (_for_gpu(options[0]) if gpu else _for_cpu(options[0]))
        for addons in product(*([a for a in known if _suits(a, wheel)] for known in options[1:]))
    ]
    if not candidates:
        texts = " and ".join(wanted.text for wanted in framework.requests if wanted.text)
        raise Conflict(
            f"env.{context.name} asks for {texts} on the GPU",
            f"the catalog has no such GPU build for {site.platform}",
        )
    try:
        fitting = narrow(candidates, rules(framework.requests, context))
    except Conflict as conflict:
        raise conflict.after(f"env.{context.name} asks for {request.text}" if request.text else "") from None
    fitting.sort(key=lambda pick: _preference(pick, context))
    if gpu and len(fitting) > 1 and not request.exact and _is_new(fitting[0][0], context):
        site.need_cards(f"the build of {request.name} in env.{context.name}")
    return fitting


def _names_gpu(framework: Framework) -> bool:
    return any(
        request.name in _GPU_ONLY
        or request.variant.startswith("cu")
        or any("cuda" in e for e in request.extras)
        for request in framework.requests
    )


def _has_gpu_wheels(framework: Framework, known: list[Wheel], context: Context) -> bool:
    """False where the user has asked for what only ever had CPU wheels, such as tensorflow==1.8.0."""
    if _names_gpu(framework) or (context.env.cuda != "auto" and not context.site.is_mac):
        return True
    if not _for_gpu(known):
        return not context.site.is_mac
    day = context.env.as_of
    return any(
        wheel.version in framework.request.versions and (not day or wheel.release.released <= day)
        for wheel in _for_gpu(known)
    )


def _known(request: Request, context: Context) -> list[Wheel]:
    site = context.site
    known = wheels.wheels(request.name, site.platform, site.catalog)
    version = request.exact or _installed(request.name, context).partition("+")[0]
    return (
        [*known, *wheels.unlisted_patch(request.name, version, site.platform, site.catalog)]
        if version
        else known
    )


def _for_gpu(known: list[Wheel]) -> list[Wheel]:
    return [wheel for wheel in known if wheel.build]


def _for_cpu(known: list[Wheel]) -> list[Wheel]:
    return [wheel for wheel in known if not wheel.build]


def _suits(addon: Wheel, wheel: Wheel) -> bool:
    return not addon.release.needs or wheel.version in addon.release.needs.specifier


def _installed(package: str, context: Context) -> str:
    present = context.site.machine.envs.get(context.name)
    return present.packages.get(package, "") if present else ""


def _is_new(wheel: Wheel, context: Context) -> bool:
    return _installed(wheel.release.package, context).partition("+")[0] != wheel.release.version


def _preference(pick: Pick, context: Context) -> tuple[object, ...]:
    """What is installed, then what is tested, then what needs no further toolkit, then the newest."""
    wheel, site = pick[0], context.site
    build, python = wheel.build, pythons.installed(context.name, site)
    installed = _installed(wheel.release.package, context)
    listed = listed_versions(site)
    return (
        [_is_new(member, context) for member in pick],
        bool(python and python not in wheel.release.python),
        "+" in installed and not _is_new(wheel, context) and not installed.endswith(wheel.variant),
        bool(build and cuda_doubts(build.cuda, site)),
        bool(build and listed and not build.bundled and not any(serves(v, build.cuda) for v in listed)),
        [-part for part in (*wheel.version.release, 0, 0)[:4]],
        bool(build and "." in context.env.cuda and shorten(context.env.cuda, 2) != build.cuda),
        bool(build and not build.bundled and not site.installed(build.cuda)),
    )
