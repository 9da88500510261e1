"""The NVIDIA driver on Linux, from the first look at Secure Boot to a loaded module and its services."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from gpurig.deploys import (
    container_toolkit,
    driver_loading,
    driver_services,
    driver_state,
    mac_driver,
    nvidia_repos,
)
from gpurig.deploys.driver_set import DriverSet, removal
from gpurig.deploys.site import Site
from gpurig.engine.session import SYSTEM_WORKDIR, Session
from gpurig.engine.steps import Resource, Step
from gpurig.facts.boot import SecureBoot
from gpurig.facts.probe import Probe
from gpurig.operations.jobs import Job
from gpurig.operations.packages import Tools
from gpurig.report import Change, Finding
from gpurig.script import call
from gpurig.stack import model

_PASSWORD = f"{SYSTEM_WORKDIR}/mok-password"


def resources(site: Site) -> Iterator[Resource]:
    wanted = site.stack.driver
    if not wanted:
        return
    if site.system.is_mac:
        yield from mac_driver.resources(site)
        return
    if not site.platform.manager and (site.owns_driver or wanted.container_toolkit):
        site.platform.unsupported()
    if site.owns_driver:
        yield NvidiaDriver(site, wanted)
    if wanted.container_toolkit:
        yield from container_toolkit.resources(site)


@dataclass(frozen=True, eq=False)
class NvidiaDriver(Resource):
    site: Site
    wanted: model.Driver

    def probes(self) -> list[Probe[Any]]:
        site = self.site
        return [
            *driver_state.probes(site.platform),
            site.platform.packages_probe(),
            *nvidia_repos.probes(site),
            *driver_loading.probes(site),
            *driver_services.probes(site),
        ]

    def steps(self, session: Session) -> Iterator[Step]:
        site = self.site
        state = driver_state.state_of(session, site)
        if not (driver := site.target.driver):
            yield from removal(session, site, state)
            yield from driver_loading.return_to_nouveau(session, site, state)
            return
        installed = DriverSet(session, site, state, driver, self.wanted)
        misfit = installed.misfit()
        builds = (misfit and not installed.signed) or (not misfit and installed.unbuilt())
        if builds and state.secure_boot and not state.secure_boot.key_enrolled:
            yield from self._enrolment(session, state.secure_boot)
            return
        yield from installed.swap(misfit) if misfit else installed.keep_up()
        # Only after the module exists: a failed build must leave the machine with nouveau.
        yield from driver_loading.keep_nouveau_out(session, site, state)
        services = driver_services.Services(session, site, state, driver, replaced=bool(misfit))
        yield from services.enable()
        coming = installed.version if misfit else None
        if (yield from driver_loading.load(session, site, state, driver, coming)):
            yield from services.start()

    def _enrolment(self, session: Session, secure_boot: SecureBoot) -> Iterator[Step]:
        """The driver stays as it is: a module built now could not load, and nouveau would be gone."""
        if not secure_boot.key_queued:
            yield from Tools(("mokutil", "openssl"), self.site.platform, may_install=True).steps(session)
            change = Change(
                secure_boot.certificate_path, "enrol", "Secure Boot does not know DKMS's signing key"
            )
            yield Job(change, call("enrolment_prepare", _PASSWORD), "root")
        session.note(
            Finding(
                "mok-enrolment-pending",
                "pending",
                "Secure Boot is on and DKMS's key is not enrolled, so the driver stays as it is.",
                f"Read the one-time password with `sudo cat {_PASSWORD}`. Reboot at the console, press a key "
                'at the blue screen, choose "Enroll MOK" and type it. Then apply again.',
            )
        )
