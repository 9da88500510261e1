"""A Bazel or an environment that a stack names by `path`. A host that has it keeps it as it is."""

import re
from collections.abc import Iterator

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from gpurig.deploys.site import expand
from gpurig.engine.session import Session
from gpurig.facts.paths import PathProbe
from gpurig.report import Finding
from gpurig.stack.model import Bazel, Env, Stack
from gpurig.versions import shorten, within
lazy from gpurig.inspection.builds import BazelProbe
lazy from gpurig.inspection.pythons import PythonEnv, PythonProbe

# Of a version range, only the presence of the package is checked.
_CONDA_SPEC = re.compile(r"(?:[\w/-]+::)?(?P<name>[\w.-]+)(?: *==? *(?P<version>\d\w*(?:\.\w+)*))?")


def without_hand_built(session: Session, stack: Stack) -> Stack:
    """The part of the stack that is gpurig's to install on this host."""
    bazel = None if stack.bazel and _has_bazel(session, stack.bazel) else stack.bazel
    envs = {name: env for name, env in stack.env.items() if not _has_env(session, env)}
    return (
        stack
        if bazel is stack.bazel and envs == stack.env
        else stack.model_copy(update={"bazel": bazel, "env": envs})
    )


def _has_bazel(session: Session, bazel: Bazel) -> bool:
    if not bazel.path:
        return False
    session.shell.load("inspection")
    user, path = session.shell.login.user, expand(bazel.path, session.shell.login)
    if not session.observe(PathProbe(path, most_bytes=0, user=user)).kind:
        return False
    if (version := session.observe(BazelProbe(path, user=user))) not in (None, bazel.version):
        _note(session, path, [f"it is Bazel {version}, not {bazel.version}"])
    return True


def _has_env(session: Session, wanted: Env) -> bool:
    if not wanted.path:
        return False
    session.shell.load("inspection")
    login = session.shell.login
    if env := session.observe(PythonProbe(expand(wanted.path, login), user=login.user)):
        _note(session, env.path, list(list_differences(env, wanted)))
    return env is not None


def list_differences(env: PythonEnv, wanted: Env) -> Iterator[str]:
    if not within(env.python, shorten(wanted.python, 2)):
        yield f"its Python is {env.python}"
    marker_values = {"python_version": env.python, "python_full_version": env.python}
    for requirement in map(Requirement, wanted.packages):
        if requirement.marker and not requirement.marker.evaluate(marker_values):
            continue
        version = env.packages.get(canonicalize_name(requirement.name))
        if version is None and not requirement.marker:
            yield f"it lacks {requirement.name}"
        elif (
            version
            and requirement.specifier
            and not requirement.specifier.contains(version, prereleases=True)
        ):
            yield f"its {requirement.name} is {version}"
    for spec in filter(None, map(_CONDA_SPEC.match, wanted.conda)):
        name, version = spec["name"].lower(), spec["version"]
        if name not in env.conda or (version and not within(env.conda[name], version)):
            yield f"its {name} is {env.conda.get(name, 'missing')}"


def _note(session: Session, path: str, differences: list[str]) -> None:
    if differences:
        evidence = f"{path} is left alone, though it differs from the stack: {'; '.join(differences[:5])}."
        fix = "Change it by hand, or take its `path` out of the stack to have gpurig install its own."
        session.note(Finding("hand-built-differs", "warning", evidence, fix))
