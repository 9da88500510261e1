"""The persistence daemon and Fabric Manager."""

from collections.abc import Iterator
from dataclasses import dataclass

from gpurig.deploys.driver_state import DriverState
from gpurig.deploys.site import ROOT, Site
from gpurig.engine.session import Session
from gpurig.engine.steps import Step
from gpurig.facts.system import Service, ServiceProbe
from gpurig.operations.files import File
from gpurig.platforms.debian import Ubuntu
from gpurig.report import Change, Finding
from gpurig.resolve.target import Driver
from gpurig.script import call
from gpurig.templating import render

PERSISTENCE, FABRIC = "nvidia-persistenced", "nvidia-fabricmanager"
_UNIT = f"/etc/systemd/system/{PERSISTENCE}.service"


def probes(site: Site) -> list[ServiceProbe]:
    wanted, driver = site.stack.driver, site.target.driver
    names = [PERSISTENCE] * bool(wanted and wanted.persistence and site.system.gpus)
    return [ServiceProbe(name) for name in names + [FABRIC] * driver.fabric_manager] if driver else []


@dataclass(frozen=True)
class Services:
    session: Session
    site: Site
    state: DriverState
    driver: Driver
    replaced: bool

    def enable(self) -> Iterator[Step]:
        for name, service in self._managed().items():
            if name == PERSISTENCE and self._method == "nvidia" and (self.replaced or not service.known):
                yield from File(_UNIT, render("persistenced.service"), ROOT).steps(self.session)
            elif name == PERSISTENCE and isinstance(self.site.platform, Ubuntu):
                yield from File(f"{_UNIT}.d/gpurig.conf", render("persistenced.conf"), ROOT).steps(
                    self.session
                )
            if not service.enabled or self.replaced:
                change = Change(f"service {name}", "enable", "it should start with the host")
                yield Step(change, call("service_enable", name), "root", reloads_systemd=True)

    def start(self) -> Iterator[Step]:
        for name, service in self._managed().items():
            if not service.active:
                yield Step(
                    Change(f"service {name}", "start", "it is not running"),
                    call("service_start", name),
                    "root",
                    reloads_systemd=True,
                )

    @property
    def _method(self) -> str | None:
        return self.driver.source if self.replaced else self.state.files.method

    def _managed(self) -> dict[str, Service]:
        managed = {}
        for probe in probes(self.site):
            service = self.session.observe(probe)
            if not service or service.masked:
                continue
            # A runfile brings the persistence daemon without a unit, and no Fabric Manager.
            if (
                service.known
                or self._method in ("distro", "repo")
                or (self._method and probe.name == PERSISTENCE)
            ):
                managed[probe.name] = service
            elif probe.name == FABRIC:
                evidence = "Fabric Manager is needed, but the driver is not from packages that bring it."
                self.session.note(
                    Finding(
                        "fabric-manager-missing", "warning", evidence, "Install it at the driver's version."
                    )
                )
        return managed
