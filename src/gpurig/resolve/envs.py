"""The ways to build one environment: its frameworks on one Python and one toolkit."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

from gpurig.catalog.wheels import Wheel, family
from gpurig.resolve import build_toolkits, frameworks, pythons, requests, source_build
from gpurig.resolve.frameworks import Framework
from gpurig.resolve.needs import CudnnRange, Need, known_versions, listed_versions, serves
from gpurig.resolve.order import major, newest_first
from gpurig.resolve.rules import Conflict
from gpurig.resolve.site import Site
from gpurig.resolve.source_build import SourceBuild
from gpurig.resolve.wheel_rules import Context, Pick, pythons_of
from gpurig.stack import model
from gpurig.versions import shorten, within


@dataclass(frozen=True)
class Plan:
    context: Context
    picks: tuple[tuple[Framework, Pick], ...]  # an empty pick: left to pip
    python: str
    cuda: str | None
    needs: tuple[Need, ...]
    builds: tuple[SourceBuild, ...]


def uses_gpu(name: str, env: model.Env, site: Site) -> bool:
    if env.cuda != "auto" or env.build:
        return env.cuda != "none" and (env.cuda != "auto" or source_build.wants_gpu(env, site))
    asked = frameworks.asked_for(name, requests.read(env, site), site)
    return any(frameworks.wants_gpu(framework, env.cuda, site) for framework in asked)


def plans(name: str, env: model.Env, site: Site) -> list[Plan]:
    """The best plan for each distinct demand on toolkits, best first. Raises if there is none."""
    context = Context(name, env, requests.read(env, site), pythons.candidates(name, env, site), site)
    builds = tuple(source_build.look_up(wanted, context) for wanted in env.build.sources) if env.build else ()
    context = replace(context, requests=source_build.requests_beside(builds, context))
    built = {build.wanted.package for build in builds}
    asked = [
        framework
        for framework in frameworks.asked_for(name, context.requests, site)
        if family(framework.request.name) not in built
    ]
    options = [_distinct(frameworks.picks(framework, context)) or [()] for framework in asked]
    found: dict[tuple[Need, ...], Plan] = {}
    conflicts = []
    for picks in product(*options):
        try:
            for plan in _with_builds(tuple(zip(asked, picks, strict=True)), builds, context):
                found.setdefault(plan.needs, plan)
        except Conflict as conflict:
            conflicts.append(conflict)
        if () in found:  # no toolkit can stand in its way
            break
    if not found:
        raise conflicts[0]
    return list(found.values())


def loads_toolkit(wheel: Wheel, context: Context) -> bool:
    request = context.requests.get(wheel.release.package)
    local = request and any(extra.endswith("-local") for extra in request.extras)  # jax[cuda12-local]
    return bool(wheel.build and (local or not wheel.build.bundled))


def _distinct(picks: list[Pick]) -> list[Pick]:
    """Drops picks that differ from a better one in nothing that others depend on."""
    found: dict[object, Pick] = {}
    for pick in picks:
        found.setdefault(tuple((wheel.release.python, wheel.build) for wheel in pick), pick)
    return list(found.values())


def _with_builds(
    picks: tuple[tuple[Framework, Pick], ...], builds: tuple[SourceBuild, ...], context: Context
) -> list[Plan]:
    torch = next((pick[0] for framework, pick in picks if pick and framework.request.name == "torch"), None)
    found: list[Plan] = []
    conflicts = []
    for needs in build_toolkits.together(builds, torch):
        try:
            found += _combine(picks, builds, needs, context)
        except Conflict as conflict:
            conflicts.append(conflict)
    if not found:
        raise conflicts[0]
    return found


def _combine(
    picks: tuple[tuple[Framework, Pick], ...],
    builds: tuple[SourceBuild, ...],
    build_needs: tuple[Need, ...],
    context: Context,
) -> Iterator[Plan]:
    main = [pick[0] for _, pick in picks if pick]
    python = _python([pick for _, pick in picks], builds, context)
    _check_bundles(main, context)
    loading = [wheel for wheel in main if loads_toolkit(wheel, context)]
    for cuda in _toolkits(loading, next(iter(build_needs), None), context):
        needs = [_need(wheel, cuda, context) for wheel in loading] if cuda else []
        if build_needs:
            needs += build_needs
        elif cuda and not needs:
            needs.append(Need(f"env.{context.name}", cuda))
        for addon in (*pick[1:] for _, pick in picks):
            if addon.build and not (cuda and serves(cuda, addon.build.cuda)):
                needs.append(_need(addon, addon.build.cuda, context))
        yield Plan(context, picks, python, cuda, tuple(needs), builds)


def _python(picks: list[Pick], builds: tuple[SourceBuild, ...], context: Context) -> str:
    shared = pythons_of(tuple(*pick for pick in picks), context)
    if "." not in context.env.python:
        shared = [python for python in shared if all(python in build.pythons for build in builds)]
    if shared:
        return shared[0]
    raise Conflict(
        *(f"{wheel} is for Python {', '.join(wheel.release.python)}" for pick in picks for wheel in pick[:1]),
        *(f"{build} is for Python {', '.join(build.pythons)}" for build in builds),
        f"no Python that env.{context.name} can have suits all of it",
    )


def _check_bundles(main: list[Wheel], context: Context) -> None:
    """pip puts NVIDIA's libraries in one folder, whichever CUDA they are for."""
    bundled = {wheel: wheel.build for wheel in main if wheel.build and not loads_toolkit(wheel, context)}
    cudas = {major(build.cuda) for build in bundled.values()}
    cudnns = {major(build.cudnn) for build in bundled.values() if build.cudnn}
    if len(cudas) > 1 or len(cudnns) > 1:
        raise Conflict(
            *(
                f"{wheel} brings CUDA {build.cuda} and cuDNN {build.cudnn or 9}"
                for wheel, build in bundled.items()
            ),
            f"env.{context.name} can hold one major version of each",
        )


def _toolkits(loading: list[Wheel], build_need: Need | None, context: Context) -> list[str | None]:
    spelled, site = context.env.cuda, context.site
    if build_need:
        pool = [build_need.cuda]
    elif "." in spelled:
        pool = [shorten(spelled, 2)]
    elif loading:
        pool = [version for version in known_versions(site) if within(version, spelled)]
    elif spelled in ("auto", "none"):
        return [None]
    else:
        listed = listed_versions(site)
        pool = [version for version in known_versions(site) if within(version, spelled)] or [spelled]
        pool.sort(
            key=lambda version: (version not in listed, not site.installed(version), newest_first(version))
        )
    built = {wheel: wheel.build.cuda for wheel in loading if wheel.build}
    if fitting := [version for version in pool if all(serves(version, cuda) for cuda in built.values())]:
        return list(fitting)
    raise Conflict(
        *(f"{wheel} loads CUDA {cuda}" for wheel, cuda in built.items()),
        f"{build_need.by} takes CUDA {build_need.cuda}" if build_need else "",
        f"env.{context.name} has one toolkit",
    )


def _need(wheel: Wheel, cuda: str, context: Context) -> Need:
    build = wheel.build
    cudnn = CudnnRange.since(build.cudnn, build.cudnn_below) if build and build.cudnn else None
    # A framework that could have brought its own libraries also expects ptxas.
    return Need(
        f"{wheel} in env.{context.name}", cuda, cudnn, bool(build and (build.compiler or build.bundled))
    )
