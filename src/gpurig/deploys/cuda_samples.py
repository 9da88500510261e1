"""NVIDIA's samples in each user's home, theirs to edit, with the three that check a machine built."""

from collections.abc import Iterator
from dataclasses import dataclass

from gpurig.deploys.site import Site
from gpurig.engine.session import Session
from gpurig.engine.steps import Resource, Step
from gpurig.facts.paths import PathProbe
from gpurig.onhost.urls import Url
from gpurig.operations.jobs import Job
from gpurig.report import Change
from gpurig.script import call
from gpurig.versions import numbers

REPOSITORY = "https://github.com/NVIDIA/cuda-samples.git"


def resources(site: Site) -> Iterator[Resource]:
    for toolkit in site.target.toolkits:
        for user in (site.users or (site.login.user,)) if toolkit.samples else ():
            yield Samples(
                user, toolkit.version, site.path_of(toolkit), site.stack.mirrors.cuda_samples or REPOSITORY
            )


@dataclass(frozen=True)
class Samples(Resource):
    user: str
    version: str
    toolkit: str
    repository: str

    def tools(self) -> tuple[str, ...]:
        return ("git",) if numbers(self.version) >= (9, 2) else ()

    def probes(self) -> list[PathProbe]:
        return [
            PathProbe(f"~/NVIDIA_CUDA-{self.version}_Samples/bin/deviceQuery", most_bytes=0, user=self.user)
        ]

    def steps(self, session: Session) -> Iterator[Step]:
        if not (seen := session.observe(self.probes()[0])).kind:
            folder = seen.path.removesuffix("/bin/deviceQuery")
            url = Url.parse(self.repository)
            session.shell.load("deploys/builds")
            script = call(
                "samples_install",
                folder,
                self.toolkit,
                self.version,
                url.without_login,
                url.text if url.login else "",
            )
            yield Job(Change(folder, "install", "deviceQuery is not built there"), script, self.user)
