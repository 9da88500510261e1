"""The settings of a stack that could be changed to get it out of a conflict."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from pydantic import BaseModel

from gpurig.catalog.rows import Limit, Release, TestedBuild
from gpurig.catalog.wheels import family
from gpurig.resolve import drivers
from gpurig.resolve.hardware import cuda_releases
from gpurig.resolve.site import Site
from gpurig.resolve.target import Target
from gpurig.stack import model
from gpurig.versions import numbers

Location = tuple[str | int, ...]


@dataclass(frozen=True)
class Wish:
    location: Location
    loose: object  # the value that leaves it to the resolver
    near: Sequence[str] = ()  # other values, the nearest first
    outcome: Callable[[Target], str | None] = lambda target: None  # what the loose value came to
    wording: str = ""  # where "key = value" would not say it

    def put(self, stack: model.Stack, value: object) -> model.Stack:
        changed: model.Stack = _put(stack, self.location, value)
        return changed

    def describe(self, value: object, target: Target) -> str:
        if self.wording:
            return self.wording.format(value)
        key = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in self.location)
        result = self.outcome(target) if value == "auto" else None
        return f"leave out {key[1:]}" if value is None else f'{key[1:]} = "{result or value}"'


def wishes(site: Site) -> Iterator[Wish]:
    stack = site.stack
    if not stack.driver:
        yield Wish(("driver",), model.Driver(), wording="add a [driver] table")
    else:
        if stack.driver.version != "auto":
            yield Wish(("driver", "version"), "auto", outcome=lambda t: t.driver.branch if t.driver else None)
        if stack.driver.modules != "auto":
            yield Wish(
                ("driver", "modules"), "auto", outcome=lambda t: t.driver.modules if t.driver else None
            )
    for index, cuda in enumerate(stack.cuda):
        yield from _of_toolkit(index, cuda, site)
    for name, env in stack.env.items():
        yield from _of_env(name, env, site)


def last_resorts(site: Site) -> Iterator[Wish]:
    """Changes that give something up."""
    if site.stack.driver and drivers.any_fits(site):
        yield Wish(("driver",), None, wording="leave out [driver], and install a driver by other means")
    if 1 < len(site.gpus) <= 8:
        for dropped in site.gpus:
            rest = tuple(gpu for gpu in site.gpus if gpu != dropped)
            listed = ", ".join(f'"{gpu}"' for gpu in rest)
            yield Wish(("gpus",), rest, wording=_literal(f"gpus = [{listed}], which leaves {dropped} unused"))
    for name, env in site.stack.env.items():
        names = [canonicalize_name(Requirement(text).name) for text in env.packages]
        built = [source.package for source in env.build.sources] if env.build else []
        for index, package in enumerate(names):
            if [*map(family, names), *built].count(family(package)) > 1:
                rest = env.packages[:index] + env.packages[index + 1 :]
                yield Wish(("env", name, "packages"), rest, wording=f"take {package} out of env.{name}")
        if env.cuda != "none" and not any(package.endswith("-gpu") for package in names):
            yield Wish(("env", name, "cuda"), "none", wording=f'env.{name}.cuda = "none", to run on the CPU')


def _of_toolkit(index: int, cuda: model.Cuda, site: Site) -> Iterator[Wish]:
    def cudnn_of(target: Target) -> str | None:
        cudnn = target.toolkits[index].cudnn
        return cudnn.version if cudnn else None

    if cuda.version != "auto" and not (cuda.archive or cuda.path):
        others = {other.version for other in site.stack.cuda}
        near = [
            version
            for version in _nearest(cuda.version, [*cuda_releases(site.catalog)])
            if version not in others
        ]
        yield Wish(("cuda", index, "version"), "auto", near, lambda target: target.toolkits[index].version)
    if cuda.source != "nvidia":
        yield Wish(("cuda", index, "source"), "nvidia")
    if cuda.cudnn and cuda.cudnn.version != "auto" and not cuda.cudnn.archive:
        yield Wish(("cuda", index, "cudnn", "version"), "auto", outcome=cudnn_of)


def _of_env(name: str, env: model.Env, site: Site) -> Iterator[Wish]:
    def python_of(target: Target) -> str:
        return next(found.python for found in target.envs if found.name == name)

    if env.python != "auto":
        yield Wish(("env", name, "python"), "auto", outcome=python_of)
    if env.as_of:
        yield Wish(("env", name, "as_of"), None)
    if env.cuda not in ("auto", "none"):
        yield Wish(("env", name, "cuda"), "auto")
    limited = {row.pin.name for row in site.catalog.rows(Limit) if row.pin and row.strict}
    for index, text in enumerate(env.packages):
        requirement = Requirement(text)
        package = canonicalize_name(requirement.name)
        versions = [row.version for row in site.catalog.rows(Release) if row.package == package]
        if requirement.specifier and (versions or package in limited):
            start = min(pin.version for pin in requirement.specifier).partition("+")[0]
            near = [f"{package}=={version}" for version in _nearest(start, versions)]
            wording = "{}" + _literal(f" in place of {text} in env.{name}")
            yield Wish(("env", name, "packages", index), package, near, wording=wording)
    for index, text in enumerate(env.conda):
        if found := re.match(r"(theano|pytorch|tensorflow[\w-]*|jax)\s*[<>=\d]", text):
            wording = _literal(f"{found[1]} in place of {text} in env.{name}")
            yield Wish(("env", name, "conda", index), found[1], wording=wording)
    for build in env.build.sources if env.build else ():
        where = ("env", name, "build", build.project)
        yield from (
            Wish((*where, key), "auto") for key in ("cuda", "cudnn") if getattr(build, key, "auto") != "auto"
        )
        if not (build.archive or build.commit or build.ref):
            known = [row.version for row in site.catalog.rows(Release) if row.package == build.package]
            if build.project == "tensorflow":
                known = [row.version for row in site.catalog.rows(TestedBuild) if row.bazel]
            yield Wish((*where, "version"), max(known, key=numbers), _nearest(build.version, known))


def _nearest(start: str, versions: Sequence[str]) -> list[str]:
    """The newest version of each series, by its distance from `start`."""
    newest = {numbers(version)[:2]: version for version in sorted(versions, key=numbers)}
    origin = numbers(start)[:2]
    series = sorted({*newest, origin})
    return [
        newest[key] for key in sorted(newest, key=lambda key: abs(series.index(key) - series.index(origin)))
    ]


def _literal(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


def _put(node: Any, location: Location, value: object) -> Any:
    if not location:
        return value
    key, rest = location[0], location[1:]
    if isinstance(node, BaseModel):
        return node.model_copy(update={str(key): _put(getattr(node, str(key)), rest, value)})
    if isinstance(node, dict):
        return {**node, key: _put(node[key], rest, value)}
    return tuple(_put(item, rest, value) if index == key else item for index, item in enumerate(node))
