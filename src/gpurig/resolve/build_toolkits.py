"""The toolkits that can compile an environment's source builds, and the build that each then is."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any, cast

from gpurig.catalog.rows import Architecture, TestedBuild
from gpurig.catalog.wheels import Wheel
from gpurig.errors import InputError
from gpurig.resolve import tensorflow
from gpurig.resolve.compilers import get_compiler_range, get_declared_cuda, select_compiler
from gpurig.resolve.hardware import cuda_facts
from gpurig.resolve.needs import ANY_CUDNN, CudnnRange, Need, known_versions, serves
from gpurig.resolve.notes import notes
from gpurig.resolve.order import at_least, major, successor
from gpurig.resolve.rules import Conflict, Rule, narrow
from gpurig.resolve.site import Site
from gpurig.resolve.source_build import SourceBuild, addons
from gpurig.resolve.target import Build, Choice, TensorFlowBuild, Toolkit
from gpurig.stack import builds
from gpurig.versions import numbers, shorten, within


def together(built: Sequence[SourceBuild], torch: Wheel | None) -> list[tuple[Need, ...]]:
    """The ways in which one toolkit serves all builds of an environment, best first."""
    options: list[list[Need | None]] = []
    for build in built:
        addons(build)
        if build.wanted.package == "torchvision":
            options.append(_beside_torch(build, torch, built, options))
        else:
            options.append(_needs(build, [*build.tested]))
    ways = [
        tuple(filter(None, way)) for way in product(*options) if len({need and need.cuda for need in way}) < 2
    ]
    if not ways:
        raise Conflict(
            *(
                f"{build} takes " + (f"CUDA {needs[0].cuda}" if needs[0] else "no CUDA")
                for build, needs in zip(built, options, strict=True)
            ),
            f"env.{built[0].context.name} has one toolkit",
        )
    return ways


def render(build: SourceBuild, toolkit: Toolkit | None) -> tuple[Build, list[Choice]]:
    wanted, row, site = build.wanted, build.row, build.context.site
    subject = f"env.{build.context.name}"

    def compared(part: str, value: str, *expected: str) -> Choice:
        same = any(within(value, each) for each in expected)
        others = " and ".join(expected)
        reason = f"{wanted.title} {shorten(row.version, 2)} was tested with {'it' if same else others}"
        return Choice(f"{subject} {part}", value, reason if others else "as the stack asks", not same)

    of_cards = {
        _target(card.architecture.capability, toolkit.version, site) for card in site.cards if toolkit
    }
    capabilities = wanted.capabilities or tuple(sorted(filter(None, of_cards), key=numbers))
    compiler, compiler_reason = select_compiler(wanted, toolkit, site)
    result = Build(wanted, capabilities if toolkit else (), toolkit.version if toolkit else None, compiler)
    choices = [Choice(f"{subject} {wanted.project}", wanted.version, "built from source")]
    if isinstance(wanted, builds.TensorFlow) and isinstance(row, TestedBuild):
        bazel = wanted.bazel or (
            tensorflow.bazel_of(row.bazel, site.stack, site.platform, site.catalog) if row.bazel else None
        )
        declared_cuda = get_declared_cuda(wanted, toolkit, site) if toolkit else ""
        result = TensorFlowBuild(
            wanted,
            result.capabilities,
            result.cuda,
            compiler,
            cast(Any, row.era),
            bazel,
            row.cuda,
            declared_cuda,
        )
        choices = [
            replace(choices[0], reason=f"built from source; tested with {row.compiler or 'Clang'}"),
            compared("bazel", bazel.version, row.bazel)
            if bazel
            else Choice(
                f"{subject} bazel", "as the source says", "its .bazelversion is read before the build"
            ),
        ]
    label = (
        "compiler"
        if len(build.context.env.build.sources if build.context.env.build else ()) < 2
        else f"{wanted.project} compiler"
    )
    choices.append(
        Choice(
            f"{subject} {label}", wanted.compiler or str(compiler), compiler_reason, bool(compiler.blocker)
        )
    )
    if toolkit:
        reason = "as the stack asks" if wanted.capabilities else "those of the host's cards"
        choices.append(Choice(f"{subject} capabilities", " ".join(capabilities) or "none", reason))
    if toolkit and build.tested:
        choices.append(compared("cuda", toolkit.version, *build.tested))
        if toolkit.cudnn and isinstance(row, TestedBuild):
            choices.append(compared("cudnn", toolkit.cudnn.version, row.cudnn))
    for topic in (wanted.package, f"{wanted.package}-source"):
        choices += notes(f"{subject} {wanted.project}", topic, wanted.version, site)
    return result, choices


def _beside_torch(
    build: SourceBuild, wheel: Wheel | None, built: Sequence[SourceBuild], earlier: list[list[Need | None]]
) -> list[Need | None]:
    """torchvision is compiled with the CUDA of its PyTorch, and loads no cuDNN itself."""
    if any(other.wanted.package == "torch" for other in built):
        tested = list(dict.fromkeys(need.cuda for need in earlier[-1] if need))
    elif wheel is None:
        # The catalog cannot judge that PyTorch, so the user has said which CUDA, or wants none.
        tested = [
            cuda for cuda in (build.wanted.cuda, build.context.env.cuda) if cuda not in ("auto", "none")
        ]
    else:
        tested = [wheel.build.cuda] if wheel.build else []
    if not tested:
        if build.wanted.capabilities and build.context.env.cuda != "none":
            raise Conflict(
                f"{build} is for capabilities {', '.join(build.wanted.capabilities)}",
                f"its PyTorch has no CUDA. Give env.{build.context.name}.cuda",
            )
        return [None]
    needs = [need for need in _needs(build, tested) if need and major(need.cuda) in map(major, tested)]
    if not needs:
        raise Conflict(f"{build} takes another major version of CUDA than its PyTorch, which has {tested[0]}")
    return list(dict.fromkeys(replace(need, cudnn=None) for need in needs))


def _needs(build: SourceBuild, tested: list[str]) -> list[Need | None]:
    """The toolkits that would do, the tested ones first. None stands for a build without CUDA."""
    wanted, site = build.wanted, build.context.site
    where, env_cuda = f"env.{build.context.name}", build.context.env.cuda
    if env_cuda == "none":
        return [None]
    if not wanted.capabilities:
        site.need_cards(f"the capabilities of {build}")
        # A named builder needs no card: it compiles for those of the others.
        if not site.cards and not site.stack.builds.builder:
            raise InputError(
                f"The host has no GPU, so {build} needs {where}.build.{wanted.project}.capabilities, such as"
                f' ["8.6"], or {where}.cuda = "none".'
            )
    _check_max_capability(build)
    if spelled := [version for version in (wanted.cuda, env_cuda) if version != "auto"]:
        exact = [shorten(version, 2) for version in spelled if "." in version]
        pool = exact or known_versions(site)
        versions = [v for v in pool if all(within(v, shorten(version, 2)) for version in spelled)]
        if not versions:
            raise Conflict(f"{where} asks for CUDA {' and '.join(spelled)}", "no one toolkit is that")
    else:
        versions = [v for v in known_versions(site) if any(serves(v, cuda) for cuda in tested)] or tested[:]
        if not versions:
            raise Conflict(f"the catalog cannot tell which CUDA {build} takes. Give {where}.cuda")
    versions.sort(key=lambda version: tested.index(version) if version in tested else len(tested))
    try:
        versions = narrow(versions, [*_list_release_rules(build, bool(spelled)), *_compile_rules(build)])
    except Conflict as conflict:
        raise conflict.after(f"{build} takes CUDA {' and '.join(spelled) or ' or '.join(tested)}") from None
    return [
        Need(str(build), version, cudnn, compiler=True)
        for version in versions
        for cudnn in _ranges(build, version)
    ]


def _check_max_capability(build: SourceBuild) -> None:
    site = build.context.site
    limit = get_compiler_range(build.wanted, site).max_capability
    requested = {capability: f"it is for capability {capability}" for capability in build.wanted.capabilities}
    of_gpus = {card.architecture.capability: f"the host has {card}" for card in site.cards}
    for capability, fact in (requested or of_gpus).items():
        if limit and not at_least(limit, capability):
            raise Conflict(f"the rules of {build} accept capabilities up to {limit}", fact)


def _list_release_rules(build: SourceBuild, is_cuda_explicit: bool) -> list[Rule[str]]:
    source = build.wanted
    accepted = [
        *dict.fromkeys(shorten(cuda, 2) for cuda in get_compiler_range(source, build.context.site).cuda)
    ]
    # A fork or a patch may have extended the rules.
    is_modified = source.ref or source.commit or source.repository or source.archive or source.patches
    if not accepted or (is_cuda_explicit and is_modified):
        return []
    fact = f"its build rules know CUDA {accepted[0]} to {accepted[-1]}"
    return [Rule(fact, accepted.__contains__, lambda cuda: f"they reject CUDA {cuda}")]


def _ranges(build: SourceBuild, cuda: str) -> list[CudnnRange]:
    if (spelled := getattr(build.wanted, "cudnn", "auto")) != "auto":
        return [CudnnRange(spelled, successor(spelled))]
    served = [version for version in build.tested if serves(cuda, version)]
    tested = build.tested[max(served, key=numbers)] if served else next(iter(build.tested.values()), "")
    chosen_by_user = not served or any(
        shorten(listed.version, 2) == cuda and listed.cudnn and listed.cudnn.version != "auto"
        for listed in build.context.site.stack.cuda
    )
    return [*([CudnnRange.since(tested)] if tested else []), *([ANY_CUDNN] * (chosen_by_user or not tested))]


def _compile_rules(build: SourceBuild) -> list[Rule[str]]:
    site, spelled = build.context.site, build.wanted.capabilities

    def compiles(capability: str, fact: str, exactly: bool) -> Rule[str]:
        def allows(cuda: str) -> bool:
            target = _target(capability, cuda, site)
            return target == capability if exactly else target is not None

        return Rule(fact, allows, lambda cuda: f"nvcc {cuda} cannot compile for capability {capability}")

    if not spelled:
        return [compiles(card.architecture.capability, f"the host has {card}", False) for card in site.cards]
    for card in site.cards:
        if all(numbers(capability) > card.capability for capability in spelled):
            raise Conflict(f"it is for capabilities {', '.join(spelled)}", f"the host has {card}")
    return [compiles(capability, f"it is for capability {capability}", True) for capability in spelled]


def _target(capability: str, cuda: str, site: Site) -> str | None:
    """The best target of this nvcc whose code runs on a card of that capability."""
    known = site.catalog.rows(Architecture)
    facts = cuda_facts(cuda, site.catalog)
    if facts and not at_least(capability, facts.min_capability):
        return None
    if not facts or all(row.capability != capability for row in known):
        return capability
    targets = [
        row.capability
        for row in known
        if major(row.capability) == major(capability) and at_least(capability, row.capability)
        if at_least(cuda, row.native_cuda)
    ]
    return max(targets, key=numbers, default=None)
