"""The rules that a framework's wheel and those of its add-ons must keep."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from gpurig.catalog import wheels
from gpurig.catalog.gpus import Card
from gpurig.catalog.rows import Limit
from gpurig.catalog.wheels import Wheel
from gpurig.resolve.hardware import cuda_rules, cudnn_rules, has_code_for
from gpurig.resolve.needs import serves
from gpurig.resolve.order import major
from gpurig.resolve.requests import Request, overlap
from gpurig.resolve.rules import Rule
from gpurig.resolve.site import Site
from gpurig.stack import model
from gpurig.versions import numbers, shorten

Pick = tuple[Wheel, ...]  # a framework, then its add-ons


@dataclass(frozen=True)
class Context:
    name: str
    env: model.Env
    requests: Mapping[str, Request]
    pythons: Sequence[str]  # best first
    site: Site


def rules(requests: Sequence[Request], context: Context) -> list[Rule[Pick]]:
    site = context.site
    return [
        *(_version_rule(request, context) for request in requests if request.text and not request.from_url),
        *_env_rules(context),
        *_system_rules(site),
        *cuda_rules(site, _cuda, lambda pick: f"CUDA {_cuda(pick)}, which {pick[0]} is built with,"),
        *cudnn_rules(site, _own_cudnn, lambda pick: f"cuDNN {_own_cudnn(pick)}, which {pick[0]} brings,"),
        *map(_code_rule, site.cards),
        *(_limit_rule(request, context) for request in context.requests.values() if request.versions),
    ]


def pythons_of(pick: Pick, context: Context) -> list[str]:
    """Code that is not compiled may be tried with a Python that the user spells out."""
    binding = [wheel for wheel in pick if wheel.release.platforms or "." not in context.env.python]
    return [python for python in context.pythons if all(python in wheel.release.python for wheel in binding)]


def limits_of(package: str, version: str, on_gpu: bool, site: Site) -> Iterator[Limit]:
    for limit in wheels.limits(package, version, site.catalog):
        below = numbers(limit.below_capability)
        if not below or (on_gpu and any(card.capability < below for card in site.cards)):
            yield limit


def breaks(request: Request, limit: Limit) -> bool:
    return bool(
        limit.pin and limit.pin.name == request.name and not overlap(request.versions, limit.pin.specifier)
    )


def _version_rule(request: Request, context: Context) -> Rule[Pick]:
    def allows(pick: Pick) -> bool:
        wheel = next(wheel for wheel in pick if wheel.release.package == request.name)
        majors = {extra[4:6] for extra in request.extras if extra[4:6].isdigit()}  # jax[cuda12]
        return (
            wheel.version in request.versions
            and (request.variant in ("", pick[0].variant) or not pick[0].build)
            and (not majors or not wheel.build or shorten(wheel.build.cuda, 1) in majors)
        )

    def objection(pick: Pick) -> str:
        wheel = next(wheel for wheel in pick if wheel.release.package == request.name)
        return "; ".join(
            f"{addon} is built for {addon.release.needs}"
            + (f" and CUDA {addon.build.cuda}" if addon.build else "")
            for addon in pick[1:]
            if addon is not wheel and context.requests[addon.release.package].versions
        )

    return Rule(f"env.{context.name} asks for {request.text}", allows, objection, names_it=True)


def _env_rules(context: Context) -> Iterator[Rule[Pick]]:
    env, where = context.env, f"env.{context.name}"
    if day := env.as_of:
        yield Rule(
            f"{where} takes nothing released after {day}",
            lambda pick: all(wheel.release.released <= day for wheel in pick),
            lambda pick: "; ".join(
                f"{w} came out on {w.release.released}" for w in pick if w.release.released > day
            ),
            lambda pick: (max(wheel.release.released for wheel in pick).toordinal(),),
        )
    yield Rule(
        f"{where} asks for Python {env.python}"
        if env.python != "auto"
        else f"{where} can have Python {', '.join(sorted(context.pythons, key=numbers))}",
        lambda pick: bool(pythons_of(pick, context)),
        lambda pick: "; ".join(
            f"{wheel} is for Python {', '.join(wheel.release.python)}"
            for wheel in [w for w in pick if not pythons_of((w,), context)] or pick
        ),
    )
    if env.cuda not in ("auto", "none"):

        def allows(pick: Pick) -> bool:
            if not (build := pick[0].build):
                return True
            if build.bundled or "." not in env.cuda:
                return major(build.cuda) == major(env.cuda)
            return serves(shorten(env.cuda, 2), build.cuda)

        yield Rule(
            f"{where} asks for CUDA {env.cuda}",
            allows,
            lambda pick: f"{pick[0]} is built with CUDA {_cuda(pick)}",
        )


def _system_rules(site: Site) -> Iterator[Rule[Pick]]:
    yield Rule(
        f"the host is {site.platform}",
        lambda pick: all(site.platform in (wheel.release.platforms or [site.platform]) for wheel in pick),
        lambda pick: f"{' with '.join(map(str, pick))} has no wheel for it",
    )
    yield Rule(
        f"{site.os_name} has glibc {site.glibc}",
        lambda pick: all(site.has_glibc(wheel.release.glibc) for wheel in pick),
        lambda pick: f"{pick[0]} needs glibc {max((wheel.release.glibc for wheel in pick), key=numbers)}",
        lambda pick: numbers(pick[0].release.glibc),
    )


def _code_rule(card: Card) -> Rule[Pick]:
    def targets(pick: Pick) -> tuple[str, ...]:
        return pick[0].build.capabilities if pick[0].build else ()

    return Rule(
        f"the host has {card}",
        lambda pick: not targets(pick) or has_code_for(targets(pick), card),
        lambda pick: f"{pick[0]} for CUDA {_cuda(pick)} has code for {', '.join(targets(pick))} only",
        lambda pick: (min(abs(major(target) - card.capability[0]) for target in targets(pick)),),
    )


def _limit_rule(request: Request, context: Context) -> Rule[Pick]:
    def broken(pick: Pick) -> list[str]:
        return [
            f"{wheel} needs {limit.pin}: {limit.reason}"
            for wheel in pick
            for limit in limits_of(
                wheel.release.package, wheel.release.version, bool(wheel.build), context.site
            )
            if limit.strict and breaks(request, limit)
        ]

    return Rule(
        f"env.{context.name} asks for {request.text}", lambda pick: not broken(pick), lambda p: broken(p)[0]
    )


def _cuda(pick: Pick) -> str | None:
    return pick[0].build.cuda if pick[0].build else None


def _own_cudnn(pick: Pick) -> str | None:
    return pick[0].build.cudnn if pick[0].build and pick[0].build.bundled else None
