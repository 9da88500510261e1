"""NVIDIA's container toolkit, and its runtime in Docker's configuration."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from gpurig.deploys import nvidia_repos
from gpurig.deploys.site import ROOT, Site
from gpurig.engine.session import Session
from gpurig.engine.steps import Resource, Step
from gpurig.facts.probe import Probe, fields
from gpurig.inspection.docker import SETTINGS
from gpurig.operations.packages import Packages
from gpurig.operations.settings import JsonSettings
from gpurig.report import Change
from gpurig.script import call

SITE = "https://nvidia.github.io/libnvidia-container"


def resources(site: Site) -> Iterator[Resource]:
    base = site.stack.mirrors.container_toolkit or SITE
    folder = (
        f"deb/{nvidia_repos.debian_arch(site)}"
        if site.platform.manager == "apt"
        else f"rpm/{site.system.arch}"
    )
    keyring = "/usr/share/keyrings/nvidia-container-toolkit-keyring.gpg"
    repo = nvidia_repos.Repo(
        "container-toolkit", f"{base}/stable/{folder}", (f"{base}/gpgkey",), keyring, mirror=base
    )
    yield nvidia_repos.Enabled(site, repo)
    # It depends on the other three at its own version.
    yield Packages(("nvidia-container-toolkit",), site.platform)
    yield DockerRuntime()


@dataclass(frozen=True)
class _DockerProbe(Probe[dict[str, str]]):
    about = "Docker's runtimes"
    function = "probe_docker_runtimes"

    def read(self, output: str) -> dict[str, str]:
        return fields(output)


@dataclass(frozen=True)
class _WithRuntime(JsonSettings):
    def settings_beside(self, theirs: dict[str, Any]) -> dict[str, Any]:
        """The site's other runtimes stay, and so does its own entry for NVIDIA's."""
        return {"runtimes": {**self.settings, **(theirs.get("runtimes") or {})}}


_SETTINGS = _WithRuntime(SETTINGS, ROOT, {"nvidia": {"args": [], "path": "nvidia-container-runtime"}})


@dataclass(frozen=True)
class DockerRuntime(Resource):
    def probes(self) -> list[Probe[Any]]:
        return [_DockerProbe(user="root"), *_SETTINGS.probes()]

    def steps(self, session: Session) -> Iterator[Step]:
        docker = session.observe(_DockerProbe(user="root"))
        if "installed" in docker:
            yield from _SETTINGS.steps(session)
        # The running daemon is the judge, so a run that dies after the edit cannot forget the restart.
        if "runtimes" in docker and "nvidia" not in docker["runtimes"].split():
            change = Change(
                "service docker", "restart", "it does not know NVIDIA's runtime; this stops its containers"
            )
            yield Step(
                change, call("service_start", "docker", "restart"), "root", disturbs=(), reloads_systemd=True
            )
