"""The stack file that describes a host as it is."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

from gpurig.checks import doctor
from gpurig.checks.diagnoses import cards, wheels
from gpurig.checks.picture import Picture
from gpurig.errors import InputError
from gpurig.inspection.installs import Install
from gpurig.inspection.pythons import PythonEnv
from gpurig.report import printable
from gpurig.resolve.machine import InstalledToolkit
from gpurig.resolve.resolver import resolve
from gpurig.stack import loader
from gpurig.stack.requirements import requirement
from gpurig.templating import render
from gpurig.versions import shorten

_INSTALLERS = ("pip", "setuptools", "wheel", "pkg-resources", "python", "wsgiref")
# conda packages that matter although they are no Python distribution of that name.
_CONDA_EXTRAS = ("pytorch", "cudatoolkit", "cudnn", "pygpu", "mkl")


@dataclass(frozen=True)
class Section:
    table: str  # "driver", "cuda", "bazel" or "env"
    values: dict[str, Any]
    name: str = ""  # of an environment
    remarks: list[str] = field(default_factory=list)
    left_out: str = ""  # why it is written as a comment


def stack_of(picture: Picture, host: str, *, persistence: bool) -> str:
    """`persistence`: whether the driver's persistence daemon is enabled."""
    prefix = _prefix(picture)
    toolkits = sorted(picture.installs.toolkits, key=lambda toolkit: toolkit is not picture.toolkit)
    kept: list[Section] = []
    for section in (
        *_driver(picture, persistence),
        *(_toolkit(picture, toolkit, prefix) for toolkit in toolkits),
        *_bazel(picture),
        *_envs(picture),
    ):
        kept.append(_checked(picture, prefix, kept, section))
    system = picture.base.system
    about = f"{host}: {system.os} {system.os_version}, with {cards.described(picture.base) or 'no GPU'}"
    return printable(render("adopted.toml", about=about, prefix=_short(picture, prefix), sections=kept))


def _short(picture: Picture, path: str) -> str:
    home = picture.login.home
    return f"~{path.removeprefix(home)}" if home and f"{path}/".startswith(f"{home}/") else path


def _prefix(picture: Picture) -> str:
    toolkit = picture.toolkit
    found = re.fullmatch(r"(/[^:;#=]+)/cuda(-[\d.]+)?", toolkit.path if toolkit else "")
    return found[1] if found else "/usr/local"


def _checked(picture: Picture, prefix: str, before: Sequence[Section], section: Section) -> Section:
    """The section, or as much of it as gives a stack that this host satisfies."""
    if section.left_out or not (problem := _problem(picture, prefix, [*before, section])):
        return section
    if "cudnn" in section.values:
        values = {key: value for key, value in section.values.items() if key != "cudnn"}
        remark = f"It has cuDNN {section.values['cudnn']}, which is left as it is: {problem}"
        return _checked(
            picture, prefix, before, replace(section, values=values, remarks=[*section.remarks, remark])
        )
    return replace(section, left_out=problem)


def _problem(picture: Picture, prefix: str, sections: Sequence[Section]) -> str:
    tables: dict[str, Any] = {"prefix": prefix, "cuda": [], "env": {}}
    for section in (each for each in sections if not each.left_out):
        if section.table == "cuda":
            tables["cuda"].append(section.values)
        elif section.table == "env":
            tables["env"][section.name] = section.values
        else:
            tables[section.table] = section.values
    installed = [
        InstalledToolkit(toolkit.version, cudnn=toolkit.cudnn)
        for toolkit in picture.installs.toolkits
        if toolkit.path == f"{prefix}/cuda-{toolkit.version}"
    ]
    try:
        # What has a `path` on this host is never resolved for it.
        stack = loader.parse(tables).model_copy(update={"env": {}, "bazel": None})
        resolve(stack, replace(picture.base.site.machine, toolkits=tuple(installed)))
    except InputError as error:
        return " ".join(str(error).partition("\nThe nearest")[0].partition(" To teach")[0].split())
    return ""


def _driver(picture: Picture, persistence: bool) -> Iterator[Section]:
    base = picture.base
    if not base.driver:
        return
    version, method = (base.module and base.module.module) or base.driver, base.files.method
    values = {
        # A runfile has one version for good. Packages follow their branch.
        "version": version if method == "nvidia" else shorten(version, 1),
        "source": method,
        "modules": base.flavour,
        "persistence": persistence,
    }
    left_out = f"this is {base.system.guest_of}, whose driver is not its own" if base.system.guest_of else ""
    known = {key: value for key, value in values.items() if value is not None}
    yield Section("driver", known, remarks=[f"The host has {version}."], left_out=left_out)


def _toolkit(picture: Picture, toolkit: Install, prefix: str) -> Section:
    values, remarks = {"version": toolkit.version}, []
    if toolkit.managed or toolkit.path != f"{prefix}/cuda-{toolkit.version}":
        values["path"] = _short(picture, toolkit.path)
        remarks.append("For a host that lacks this toolkit, take `path` out.")
    if toolkit.managed:
        remarks.append(f"gpurig installed it, as {toolkit.label}. `gpurig history --json` has that stack.")
    if toolkit.cudnn and picture.receipts[toolkit.path][1].ours:
        remarks.append(f"It has {picture.receipts[toolkit.path][1].label}, from that stack.")
    elif toolkit.cudnn:
        values["cudnn"] = toolkit.cudnn
    elif cudnn := picture.installs.system_cudnn:
        remarks.append(f'cuDNN {cudnn} is among the system\'s libraries. To put one here: cudnn = "{cudnn}"')
    why = (
        "it has no nvcc that runs"
        if not toolkit.nvcc
        else ""
        if toolkit.libraries
        else "it is spread over /usr"
    )
    return Section("cuda", values, remarks=remarks, left_out=why)


def _bazel(picture: Picture) -> Iterator[Section]:
    if bazel := picture.bazel:
        values = {"version": bazel.version or "?", "path": _short(picture, bazel.file)}
        why = "" if bazel.version else "it does not tell its version. `bazel version` does"
        yield Section("bazel", values, left_out=why)


def _envs(picture: Picture) -> Iterator[Section]:
    names: list[str] = []
    for env in doctor.environments(picture):
        # An installation of conda itself is no environment of the user's, unless they work in it.
        if "conda" in env.conda and not wheels.frameworks(env, picture.base.site):
            continue
        stem = _name(env.path)
        names.append(next(name for n in count(1) if (name := f"{stem}-{n}" if n > 1 else stem) not in names))
        yield _env(picture, env, names[-1])


def _name(path: str) -> str:
    parent, own = path.split("/")[-2:]
    name = parent if own in ("venv", ".venv", "env", ".env") and parent else own
    return re.sub(r"[^A-Za-z0-9_-]+", "-", name).strip("-")[:60] or "env"


def _pin(name: str, version: str) -> str | None:
    try:
        return requirement(f"{name}=={version}")
    except ValueError:
        return None


def _env(picture: Picture, env: PythonEnv, name: str) -> Section:
    of_conda = {each.replace("_", "-"): each for each in env.conda if each not in _INSTALLERS}
    conda = [
        f"{each}={env.conda[each]}"
        for key, each in of_conda.items()
        if key in (*env.packages, *_CONDA_EXTRAS)
    ]
    taken = {*_INSTALLERS, *of_conda, *["torch"] * ("pytorch" in env.conda)}
    own = sorted((each for each in env.distributions if each.name not in taken), key=lambda each: each.name)
    pins = {each: each.from_index and _pin(each.name, each.version) for each in own}
    values = {
        "path": _short(picture, env.path),
        "python": env.python,
        "kind": "conda" if env.kind == "conda" else None,
        "conda": conda,
        "packages": [pin for pin in pins.values() if pin],
        "cuda": "none" if env.torch_cuda == "" else None,
    }
    remarks = [
        f"{each.name} {each.version} is not from an index, so add its source."
        for each, pin in pins.items()
        if not pin
    ]
    why = (
        ""
        if env.kind
        else "these are packages of the system's Python. Without `path`, it makes an environment of them"
    )
    return Section("env", {key: value for key, value in values.items() if value}, name, remarks, why)
