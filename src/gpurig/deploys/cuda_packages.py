"""A toolkit from NVIDIA's repository: the toolkit's packages only, never one that brings a driver."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from gpurig.deploys import nvidia_repos
from gpurig.deploys.site import Site
from gpurig.engine.session import Session
from gpurig.engine.steps import Resource, Step
from gpurig.facts.probe import Probe
from gpurig.facts.toolkits import ToolkitPackagesProbe, ToolkitProbe
from gpurig.operations.jobs import Job
from gpurig.report import Change
from gpurig.resolve.target import Toolkit
from gpurig.script import call
from gpurig.sources import nvidia


@dataclass(frozen=True)
class PackagedToolkit(Resource):
    site: Site = field(compare=False)
    toolkit: Toolkit

    def probes(self) -> list[Probe[Any]]:
        site = self.site
        return [
            site.platform.packages_probe(),
            ToolkitPackagesProbe(site.platform.manager, self._suffix, user="root"),
            ToolkitProbe(site.path_of(self.toolkit), user=site.login.user),
            *nvidia_repos.probes(site),
        ]

    def steps(self, session: Session) -> Iterator[Step]:
        site, toolkit = self.site, self.toolkit
        installed, damaged, working, _ = map(session.observe, self.probes())
        if working and not any(name.endswith(self._suffix) for name in installed):
            return  # Installed some other way, and left alone.
        stems = [
            name.replace("_", "-").removesuffix(self._suffix)
            for name in toolkit.components or ["cuda-toolkit"]
        ]
        reasons = {
            name: "it is not installed" for stem in stems if (name := stem + self._suffix) not in installed
        }
        reasons |= {name: f"{file} is missing or altered" for name, file in damaged.items()}
        yield from nvidia_repos.steps(session, site, nvidia_repos.cuda_repo(site))
        if reasons:
            reason = f"CUDA {toolkit.version} from NVIDIA's repository: {next(iter(reasons.values()))}"
            action = "repair" if damaged else "install"
            diff = "\n".join(f"+{name}" for name in reasons)
            change = Change(site.path_of(toolkit), action, reason, diff, nvidia.CUDA_LICENCE)
            yield Job(
                change,
                call("cuda_from_packages", site.platform.manager, *reasons),
                "root",
                reloads_systemd=True,
            )

    @property
    def _suffix(self) -> str:
        return f"-{self.toolkit.version.replace('.', '-')}"
