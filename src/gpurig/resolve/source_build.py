"""What a build from source needs, judging by what its makers tested or published."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from packaging.specifiers import SpecifierSet

from gpurig.catalog.rows import GpuBuild, Release, TestedBuild
from gpurig.catalog.wheels import family
from gpurig.resolve import tensorflow
from gpurig.resolve.needs import listed_versions
from gpurig.resolve.order import newest_first
from gpurig.resolve.requests import Request
from gpurig.resolve.rules import Conflict
from gpurig.resolve.site import Site
from gpurig.resolve.wheel_rules import Context
from gpurig.stack import builds, model
from gpurig.versions import numbers, shorten, within


@dataclass(frozen=True)
class SourceBuild:
    wanted: builds.Source
    row: TestedBuild | Release
    tested: Mapping[str, str]  # each CUDA that its makers built it with, best first, and its cuDNN if known
    context: Context

    @property
    def name(self) -> str:
        return f"{self.wanted.title} {self.wanted.version}"

    @property
    def pythons(self) -> tuple[str, ...]:
        return self.row.python

    def __str__(self) -> str:
        return f"the build of {self.name} in env.{self.context.name}"


def look_up(wanted: builds.Source, context: Context) -> SourceBuild:
    site = context.site
    if isinstance(wanted, builds.TensorFlow):
        tested = tensorflow.tested_build(wanted, context)
        return SourceBuild(wanted, tested, {tested.cuda: tested.cudnn}, context)
    series = [
        row
        for row in site.catalog.rows(Release)
        if row.package == wanted.package and within(row.version, shorten(wanted.version, 2))
    ]
    if not series:
        raise Conflict(
            f"env.{context.name} builds {wanted.title} {wanted.version}",
            f"the catalog has no release of that series. {site.catalog.how_to_add(Release)}",
        )
    release = max(series, key=lambda row: (row.version == wanted.version, numbers(row.version)))
    published = [
        row
        for row in site.catalog.rows(GpuBuild)
        if row.package == wanted.package and row.versions.contains(release.version)
    ]
    listed = listed_versions(site)
    published.sort(
        key=lambda row: (
            row.cuda not in listed,
            not site.installed(row.cuda),
            bool(row.backend),
            newest_first(row.cuda),
        )
    )
    return SourceBuild(wanted, release, {row.cuda: row.cudnn for row in published}, context)


def wants_gpu(env: model.Env, site: Site) -> bool:
    """torchvision by itself follows PyTorch's wheel, which is for the CPU on a host without a card."""
    sources = env.build.sources if env.build else []
    return any(
        site.gpus or source.capabilities or not isinstance(source, builds.Torchvision) for source in sources
    )


def requests_beside(built: Sequence[SourceBuild], context: Context) -> dict[str, Request]:
    """What pip and conda are asked for, with the PyTorch that a build of torchvision is for."""
    requests, by_package = dict(context.requests), {build.wanted.package: build for build in built}
    for request in requests.values():
        if build := by_package.get(family(request.name)):
            raise Conflict(
                f"env.{context.name} builds {build.wanted.title} and also asks for {request.text}",
                "both install the same files, and overwrite each other",
            )
    if vision := by_package.get("torchvision"):
        assert isinstance(vision.row, Release)
        # A checkout of the user's own may well be for another PyTorch than the release was.
        own = vision.wanted.ref or vision.wanted.commit
        paired = vision.row.needs.specifier if vision.row.needs and not own else SpecifierSet()
        if torch := by_package.get("torch"):
            if not paired.contains(torch.wanted.version):
                raise Conflict(f"{vision} is for torch{paired}", f"env.{context.name} builds {torch.name}")
        elif asked := requests.get("torch"):
            text = f"{asked.text}, and {vision.name} for torch{paired}" if paired else asked.text
            requests["torch"] = replace(asked, text=text, versions=asked.versions & paired)
        else:
            requests["torch"] = Request("torch", f"torch{paired}, for {vision.name}", paired, listed=False)
    return requests


def addons(build: SourceBuild) -> list[Release]:
    """The packaged torchvision that accepts a PyTorch from source, and so leaves it in place."""
    request = build.context.requests.get("torchvision")
    if build.wanted.package != "torch" or not request or request.from_url:
        return []
    fitting = [
        row
        for row in build.context.site.catalog.rows(Release)
        if row.package == request.name and request.versions.contains(row.version)
        if row.needs and row.needs.specifier.contains(build.wanted.version)
    ]
    if request.from_conda or not fitting:
        raise Conflict(
            f"env.{build.context.name} asks for {request.text}",
            f"that package would bring another PyTorch over {build}. Build torchvision too",
        )
    return [max(fitting, key=lambda row: numbers(row.version))]
