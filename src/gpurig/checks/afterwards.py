"""The cheap rungs, with which `apply` ends. Nothing is compiled, and no framework is imported."""

import re

from gpurig.checks.diagnoses import driver
from gpurig.checks.picture import base_of
from gpurig.checks.rungs import cuda, envs, tools
from gpurig.checks.rungs.ladder import Ladder
from gpurig.deploys.component import gather
from gpurig.deploys.envs import path_of
from gpurig.engine.session import Session
from gpurig.inspection.startup import Variables
from gpurig.lock.model import Lock
from gpurig.stack.model import Stack

_DRIVER = re.compile(r"^nvidia |^packages .*(nvidia|libcuda)")
_PROFILE = re.compile(r"/profile\b|/\.(profile|bash_profile|bashrc|zshenv|t?cshrc)$|gpurig\.(sh|csh|fish)$")


def check_changes(session: Session, stack: Stack, lock: Lock | None) -> None:
    """Checks whatever this run changed. An `error` among the findings fails the host."""
    if not (changed := [change.resource for change in session.made]):
        return

    def touched(*paths: str) -> bool:
        return any(f"{resource}/".startswith(f"{path}/") for resource in changed for path in paths)

    session.shell.load("inspection")
    site, _ = gather(stack, lock, ())
    ladder, system = Ladder(session), site.system
    settled = not any(finding.severity == "pending" for finding in session.findings)
    if (
        site.target.driver
        and any(map(_DRIVER.search, changed))
        and settled
        and system.gpus
        and system.loaded_driver
    ):
        ladder.judge("driver", "", driver.of_running(base_of(session)), "")
    toolkits = [each for each in site.target.toolkits if touched(site.path_of(each), f"{site.prefix}/cuda")]
    shells = any(map(_PROFILE.search, changed))
    session.expect(*cuda.probes(ladder, site, toolkit) for toolkit in toolkits)
    session.expect(tools.shell_probes(ladder, site) if shells else ())
    if (bazel := site.target.bazel) and touched(
        f"{site.prefix}/bin/bazel", site.private(f"bazel-{bazel.version}")
    ):
        tools.check_bazel(ladder, site, bazel)
    for toolkit in toolkits:
        cuda.check_toolkit(ladder, site, toolkit)
        if toolkit.cudnn:
            cuda.check_cudnn(ladder, site, toolkit, load=False)
    if shells:
        # What users do in their own files is worth a word, but is not this run's failure.
        tools.check_shells(ladder, site, None, "warning")
    for env in site.target.envs:
        if touched(path := path_of(site, env)):
            envs.check_python(ladder, envs.Subject(env.name, path, env.wanted, Variables({})))
