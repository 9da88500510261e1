"""Selects developer tools that the Mac's toolkits accept, and installs them where Apple allows."""

from collections.abc import Iterator
from dataclasses import dataclass

from gpurig.deploys.site import Site
from gpurig.engine.session import SYSTEM_WORKDIR, Session
from gpurig.engine.steps import Resource, Step
from gpurig.errors import ImpossibleStack
from gpurig.facts.mac import XcodeProbe
from gpurig.operations.downloads import Downloads
from gpurig.operations.jobs import Job
from gpurig.report import Change, Finding
from gpurig.resolve.target import Archive
from gpurig.script import call
from gpurig.sources import controller
from gpurig.stack import nvidia
from gpurig.versions import numbers, within

_LICENCE = "Xcode and Apple SDKs Agreement, https://www.apple.com/legal/sla/docs/xcode.pdf"


def resources(site: Site) -> Iterator[Resource]:
    limits = [toolkit.max_xcode for toolkit in site.target.toolkits if toolkit.max_xcode]
    if site.system.is_mac and (limits or site.stack.xcode or (site.target.bazel and site.privileged)):
        yield Xcode(site.stack.xcode, min(limits, key=numbers, default=None))


@dataclass(frozen=True)
class Xcode(Resource):
    wanted: nvidia.Xcode | None
    newest: str | None  # that every toolkit accepts

    def probes(self) -> list[XcodeProbe]:
        return [XcodeProbe()]

    def steps(self, session: Session) -> Iterator[Step]:
        wanted, tools = self.wanted, session.observe(XcodeProbe())
        if wanted and not self._accepted(wanted.version):
            raise ImpossibleStack(
                f"The stack asks for Xcode {wanted.version}, but its CUDA takes none after {self.newest}."
            )
        fitting = {path: version for path, version in tools.installed.items() if self._fits(version)}
        asked = (
            f"Xcode {wanted.version}"
            if wanted
            else f"Xcode {self.newest} or older"
            if self.newest
            else "a compiler"
        )
        if tools.selected in fitting:
            return
        if fitting:
            yield self._select(max(fitting, key=lambda path: numbers(fitting[path])), asked)
        elif wanted and wanted.archive:
            file, app = (
                controller.as_download(Archive(wanted.archive, wanted.sha256)),
                f"/Applications/Xcode-{wanted.version}.app",
            )
            downloads = Downloads(f"{SYSTEM_WORKDIR}/cache", (file,))
            change = Change(app, "install", f"{asked} is not installed", "", _LICENCE, file.size)
            yield Job(
                change, call("xcode_expand", *downloads.paths(), file.name, wanted.version), "root", downloads
            )
            yield self._select(f"{app}/Contents/Developer", asked)
        elif not wanted and not tools.installed:
            change = Change("command-line tools", "install", f"the stack needs {asked}", "", _LICENCE)
            yield Job(change, call("command_line_tools", self.newest or ""), "root")
        else:
            evidence = (
                f"The stack needs {asked}, and the Mac has {', '.join(tools.installed.values()) or 'none'}."
            )
            fix = "Download it from Apple's developer site, and give it as `archive` under [xcode]."
            session.note(Finding("xcode-needed", "pending", evidence, fix))

    def _accepted(self, version: str) -> bool:
        return not self.newest or numbers(version)[:2] <= numbers(self.newest)[:2]

    def _fits(self, version: str) -> bool:
        return within(version, self.wanted.version) if self.wanted else self._accepted(version)

    def _select(self, path: str, asked: str) -> Step:
        return Step(
            Change(path, "select", f"the stack needs {asked}", "", _LICENCE),
            call("xcode_select", path),
            "root",
        )
