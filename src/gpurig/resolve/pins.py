"""Turns an environment's plan into what pip and conda are told, with the reasons."""

from collections.abc import Iterator, Sequence
from typing import Any

from gpurig.catalog.rows import Release
from gpurig.catalog.wheels import Wheel, family
from gpurig.resolve import build_toolkits, pythons, source_build
from gpurig.resolve.envs import Plan, loads_toolkit
from gpurig.resolve.frameworks import Framework, wants_gpu
from gpurig.resolve.hardware import cuda_doubts
from gpurig.resolve.notes import notes
from gpurig.resolve.requests import Request
from gpurig.resolve.target import Choice, Env, Toolkit
from gpurig.resolve.wheel_rules import Context, Pick, breaks, limits_of
from gpurig.versions import shorten


def render(plan: Plan, toolkits: Sequence[Toolkit]) -> tuple[Env, list[Choice]]:
    context = plan.context
    chosen = [(_request(framework, wheel), wheel) for framework, pick in plan.picks for wheel in pick]
    from_pip = [(request, wheel) for request, wheel in chosen if not request.from_conda]
    untested_by = [str(wheel) for _, wheel in chosen if plan.python not in wheel.release.python]
    untested_by += [build.name for build in plan.builds if plan.python not in build.pythons]
    python = pythons.explain(context.name, context.env, plan.python, untested_by, context.site)
    choices = [python]
    for framework, pick in plan.picks:
        choices += _explain(framework, pick, plan)
    toolkit = next((toolkit for toolkit in toolkits if toolkit.version == plan.cuda), None)
    built: dict[str, Any] = {}
    for build in plan.builds:
        built[build.wanted.project], build_choices = build_toolkits.render(build, toolkit)
        choices += build_choices
    caps, cap_choices = _caps(plan)
    env = Env(
        context.name,
        context.env,
        python.value,
        constraints=(*(f"{wheel.release.package}=={wheel.release.version}" for _, wheel in from_pip), *caps),
        extra_packages=tuple(filter(None, (_extra(request, wheel, context) for request, wheel in from_pip))),
        torch_backend=next((_backend(r, wheel, context) for r, wheel in from_pip if r.name == "torch"), None),
        cuda=plan.cuda,
        extra_cuda=tuple(dict.fromkeys(need.cuda for need in plan.needs if need.cuda != plan.cuda)),
        conda_constraints=tuple(
            f"{request.name}={shorten(wheel.release.version, 2)}"
            for request, wheel in chosen
            if request.from_conda and loads_toolkit(wheel, context)
        ),
        **built,
    )
    return env, [*choices, *cap_choices]


def _request(framework: Framework, wheel: Wheel) -> Request:
    return next(request for request in framework.requests if request.name == wheel.release.package)


def _extra(request: Request, wheel: Wheel, context: Context) -> str | None:
    if wheel.build and wheel.build.extra and not loads_toolkit(wheel, context):
        return f"{request.name}[{wheel.build.extra}]"
    return None if request.listed else request.name


def _backend(request: Request, wheel: Wheel, context: Context) -> str | None:
    if request.variant:
        return request.variant
    if wheel.build:
        return wheel.build.backend or None
    return None if context.site.is_mac else "cpu"


def _caps(plan: Plan) -> tuple[list[str], list[Choice]]:
    """Limits on other packages. Where the user's own requirement excludes one, the user wins."""
    context = plan.context
    limited = [(w.release.package, w.release.version, bool(w.build)) for _, pick in plan.picks for w in pick]
    pinned = {package for package, _, _ in limited}
    for build in plan.builds:
        # A published wheel's metadata holds the -source limits; a build must know them before it has a wheel.
        topics = (build.wanted.package, f"{build.wanted.package}-source")
        limited += [(topic, build.wanted.version, False) for topic in topics]
    caps, choices = [], []
    for build in plan.builds:
        for addon in source_build.addons(build):
            caps.append(f"{addon.package}=={addon.version}")
            limited.append((addon.package, addon.version, False))
            reason = f"built for {addon.needs}; its wheel was not compiled against {build}"
            choices.append(Choice(f"env.{context.name} {addon.package}", addon.version, reason, True))
    for package, version, on_gpu in limited:
        for limit in limits_of(package, version, on_gpu, context.site):
            name = limit.pin.name if limit.pin else ""
            request = context.requests.get(name)
            reason = f"{package} {version} needs {limit.pin}: {limit.reason}"
            if request and breaks(request, limit):
                choices.append(Choice(f"env.{context.name} {name}", request.text, reason, untested=True))
            elif name not in pinned and _is_useful(name, package, request):
                caps.append(str(limit.pin))
                choices.append(
                    Choice(
                        f"env.{context.name} limit", str(limit.pin), f"{package} {version}: {limit.reason}"
                    )
                )
    return list(dict.fromkeys(caps)), choices


def _is_useful(name: str, limited_by: str, request: Request | None) -> bool:
    if request:
        return not request.from_url
    # TensorFlow installs these only where it states their version itself.
    return not (name in ("keras", "blocksparse") and family(limited_by) == "tensorflow")


def _explain(framework: Framework, pick: Pick, plan: Plan) -> Iterator[Choice]:
    context = plan.context
    for request in framework.requests:
        subject = f"env.{context.name} {request.name}"
        wheel = next((wheel for wheel in pick if wheel.release.package == request.name), None)
        if wheel:
            doubts = _doubts(wheel, plan)
            remarks = [_why(request, wheel, context), _runs_on(framework, wheel, context), *doubts]
            yield Choice(subject, wheel.release.version, "; ".join(filter(None, remarks)), bool(doubts))
        elif request.from_url:
            yield Choice(subject, "from its address", "pip builds it as given, so nothing was checked", True)
        elif request.text:
            advice = context.site.catalog.how_to_add(Release)
            yield Choice(subject, request.text, f"left to pip: the catalog cannot judge it. {advice}", True)
        if wants_gpu(framework, context.env.cuda, context.site):
            version = wheel.release.version if wheel else None
            yield from notes(subject, family(request.name), version, context.site)


def _why(request: Request, wheel: Wheel, context: Context) -> str:
    present = context.site.machine.envs.get(context.name)
    if request.exact:
        return "as the stack asks"
    if present and present.packages.get(request.name, "").partition("+")[0] == wheel.release.version:
        return "installed, and it still fits"
    if wheel.release.needs:
        return f"built for {wheel.release.needs}"
    return "the newest that fits this host" + (f" as of {context.env.as_of}" if context.env.as_of else "")


def _runs_on(framework: Framework, wheel: Wheel, context: Context) -> str:
    if wheel.build:
        how = "loads" if loads_toolkit(wheel, context) else "brings its own"
        return f"{how} CUDA {wheel.build.cuda}" + (f" ({wheel.build.backend})" if wheel.build.backend else "")
    if wheel.release.needs:
        return ""
    if wants_gpu(framework, context.env.cuda, context.site):
        gpu_twin = wheel.release.package == "tensorflow" and not context.site.is_mac
        return "CPU only: this wheel has no GPU code" + (", unlike tensorflow-gpu" if gpu_twin else "")
    return "CPU only" + (
        ": the host has no GPU" if context.env.cuda == "auto" and not context.site.gpus else ""
    )


def _doubts(wheel: Wheel, plan: Plan) -> list[str]:
    doubts = (
        [] if wheel.release.source else ["the catalog lacks this release and takes it to be like its series"]
    )
    if not wheel.build:
        if wheel.release.package.endswith("-gpu"):
            doubts.append("it may not import without CUDA's libraries")
        return doubts
    doubts += cuda_doubts(wheel.build.cuda, plan.context.site)
    if wheel.release.needs and plan.cuda and plan.cuda != wheel.build.cuda:
        doubts.append(
            f"the wheels disagree: its framework loads CUDA {plan.cuda}, so both toolkits are installed"
        )
    return doubts
