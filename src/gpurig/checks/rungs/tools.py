"""Bazel, and what each user's real login shell sees."""

from collections.abc import Iterator
from dataclasses import replace

from gpurig.checks.diagnoses import shell, toolkits
from gpurig.checks.picture import loader_of
from gpurig.checks.rungs.ladder import Ladder
from gpurig.deploys.site import Site, expand
from gpurig.facts.paths import Same
from gpurig.facts.system import AccountProbe
from gpurig.inspection.builds import bazel_version
from gpurig.inspection.installs import InPlaceOf, InstallProbe
from gpurig.inspection.limit import Command
from gpurig.inspection.startup import Variables
from gpurig.inspection.trials import LoginProbe
from gpurig.report import APPLY, Finding, Severity
from gpurig.stack.model import Bazel
from gpurig.versions import numbers


def check_bazel(ladder: Ladder, site: Site, bazel: Bazel) -> None:
    by_hand = not site.target.bazel and bazel.path
    file = expand(by_hand, site.login) if by_hand else f"{site.prefix}/bin/bazel"
    # Where the host has a Bazel of its own under the plain name, ours has its version in the name.
    see, ours, named = (
        ladder.session.observe,
        site.private(f"bazel-{bazel.version}/bazel"),
        f"{file}-{bazel.version}",
    )
    if not by_hand and not see(Same(file, ours)) and see(Same(named, ours)):
        file = named
    # Before 1.0, Bazel tells its version only after unpacking itself and starting Java.
    question = ("--version",) if numbers(bazel.version) >= (1,) else ("--batch", "version")
    answer = see(Command(120, (file, *question), user=ladder.user))
    found, fix = [], "Install it again, or take its `path` out of the stack." if by_hand else APPLY
    if (version := bazel_version(answer.output)) != bazel.version:
        how = f"is {version}" if version else f"does not tell its version: {answer.complaint}"
        found.append(
            Finding("bazel-wrong", "error", f"The stack has Bazel {bazel.version}, and {file} {how}.", fix)
        )
    ladder.judge("bazel", "", found, f"{file} is {version}")


def _users(ladder: Ladder, site: Site) -> list[str]:
    if not site.target.toolkits and not site.target.bazel:
        return []
    return list(dict.fromkeys([*site.users, *[ladder.user] * site.stack.profile.everyone]))


def shell_probes(ladder: Ladder, site: Site) -> list[LoginProbe]:
    return [LoginProbe(user=user) for user in _users(ladder, site)]


def check_shells(ladder: Ladder, site: Site, driver: str | None, severity: Severity) -> None:
    """`severity` is for what users' own files have done."""
    for user in _users(ladder, site):
        if not ladder.session.observe(AccountProbe(user)):
            missing = Finding("user-missing", "error", f"There is no user {user}.", "Correct profile.users.")
            ladder.judge("shell", user, [missing], "")
        elif not (login := ladder.session.observe(LoginProbe(user=user))).lets_in:
            ladder.skip("shell", user, f"{login.shell} lets nobody log in")
        else:
            found = _faults(ladder, site, user, login.variables, driver)
            graded = [
                replace(each, severity=severity) if each.severity == "error" else each for each in found
            ]
            ladder.judge("shell", user, graded, f"{login.shell} sees the stack")


def _faults(
    ladder: Ladder, site: Site, user: str, variables: Variables, driver: str | None
) -> Iterator[Finding]:
    if not variables.values:
        evidence = f"The login shell of {user} ends, or hangs, before it runs a command."
        yield Finding("shell-fails", "error", evidence, "Look at its start-up files.")
        return
    see, path = ladder.session.observe, variables.values.get("PATH", "")
    commands = {"bazel": f"{site.prefix}/bin/bazel"} if site.target.bazel else {}
    libraries = variables.folders("LD_LIBRARY_PATH")
    if site.target.toolkits:
        toolkit = see(InstallProbe(site.path_of(site.target.toolkits[0]), user=ladder.user))
        commands |= {"nvcc": f"{toolkit.path}/bin/nvcc"} if toolkit.nvcc else {}
        if not (home := variables.values.get("CUDA_HOME")):
            yield Finding(
                "profile-not-loaded", "error", f"The login shell of {user} has no CUDA_HOME.", _unless(user)
            )
            return
        is_home = Same(home, toolkit.path, user=user)
        ladder.session.expect([is_home, *(InPlaceOf(*each, path, user=user) for each in commands.items())])
        loader = loader_of(ladder.session, [*libraries, *filter(None, [toolkit.libraries])])
        if not see(is_home):
            evidence = f"The login shell of {user} has CUDA_HOME={home}, which is not {toolkit.path}."
            yield Finding("cuda-home-wrong", "error", evidence, _unless(user))
        yield from toolkits.shadowed_cudnn(toolkit, loader, libraries)
        yield from shell.hidden_driver(variables, loader, driver)
    for command, file in commands.items():
        if other := see(InPlaceOf(command, file, path, user=user)):
            evidence = f"The login shell of {user} finds {other}, and not {file}."
            yield Finding("command-shadowed", "error", evidence, _unless(user))
    yield from shell.empty_element(variables)


def _unless(user: str) -> str:
    return f"If `gpurig apply` has nothing to change, a line in the start-up files of {user} is at fault."
