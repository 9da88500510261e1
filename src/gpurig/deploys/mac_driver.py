"""NVIDIA's web driver for macOS."""

from collections.abc import Iterator
from dataclasses import dataclass

from gpurig.deploys.site import Site
from gpurig.engine.session import SYSTEM_WORKDIR, Session
from gpurig.engine.steps import Resource, Step
from gpurig.facts.mac import WebDriverProbe
from gpurig.operations.downloads import Downloads
from gpurig.operations.jobs import Job
from gpurig.operations.reboot import reboot_or_report
from gpurig.report import Change
from gpurig.script import call
from gpurig.sources import nvidia_drivers
from gpurig.sources.nvidia import DRIVER_LICENCE
from gpurig.stack import model
from gpurig.versions import within

_NAME = "nvidia web driver"


def resources(site: Site) -> Iterator[Resource]:
    wanted = site.stack.driver
    if wanted and (site.target.driver or wanted.absent):
        yield MacDriver(wanted, site.system.os_build, bool(site.system.gpus), site.stack.mirrors.drivers)


@dataclass(frozen=True)
class MacDriver(Resource):
    wanted: model.Driver
    os_build: str
    has_card: bool
    mirror: str | None

    def probes(self) -> list[WebDriverProbe]:
        return [WebDriverProbe()]

    def steps(self, session: Session) -> Iterator[Step]:
        there = session.observe(WebDriverProbe())
        if self.wanted.absent:
            if there.version:
                yield Job(
                    Change(_NAME, "remove", f"{there.version} is installed"), "web_driver_remove", "root"
                )
            yield from reboot_or_report(session, "The web driver is still loaded.") if there.loaded else ()
            return
        fits = (
            there.version and within(there.version, self.wanted.version) and there.os_build == self.os_build
        )
        if not fits:
            file = nvidia_drivers.web_driver(self.wanted, self.os_build, self.mirror)
            found = f"{there.version} for build {there.os_build}" if there.version else "none"
            reason = f"{file.name}, for macOS build {self.os_build}: {found} is installed"
            change = Change(
                _NAME, "replace" if there.version else "install", reason, "", DRIVER_LICENCE, file.size
            )
            downloads = Downloads(f"{SYSTEM_WORKDIR}/cache", (file,))
            yield Job(change, call("web_driver_install", *downloads.paths()), "root", downloads)
        if not there.chosen:
            yield Step(
                Change("nvda_drv", "set", "the Mac would start Apple's own driver"),
                "nvram nvda_drv=1",
                "root",
            )
        if self.has_card and (there.fresh or not (fits and there.loaded)):
            yield from reboot_or_report(session, "The web driver loads only at a boot.")
