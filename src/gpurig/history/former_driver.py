"""Puts back the driver that undone runs replaced."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from gpurig.deploys import nvidia_driver
from gpurig.deploys.component import gather
from gpurig.deploys.driver_state import state_of
from gpurig.deploys.site import Site
from gpurig.engine.session import Session
from gpurig.engine.steps import Resource, Step
from gpurig.errors import HostError
from gpurig.facts.history import FormerDriver
from gpurig.report import Finding
from gpurig.stack import loader


@dataclass(eq=False)
class DriverRestoration(Resource):
    """Swaps the driver before the journals are undone, and afterwards checks only its version.

    Undoing removes the package sources and holds that a second swap would ask for again.
    """

    former: FormerDriver
    prefix: str
    target_stack: Mapping[str, Any] | None  # None: `remove`
    _site: Site | None = None
    _pending: list[Finding] = field(default_factory=list)

    def gather_resources(self, session: Session) -> list[Resource]:
        if session.run_number:
            return [self]
        tables = self.target_stack or {}
        driver = {
            "persistence": self.target_stack is not None,
            **tables.get("driver", {}),
            **self.former.model_dump(exclude_none=True),
        }
        if driver.get("archive"):
            driver.pop("source", None)
        context = {key: tables[key] for key in ("mirrors", "gpus") if key in tables}
        stack = loader.parse({"prefix": self.prefix, "driver": driver} | context)
        self._site, resources = gather(stack, None, [nvidia_driver.resources])
        return [*resources, self]

    def steps(self, session: Session) -> list[Step]:
        if not session.run_number:
            self._pending = [finding for finding in session.findings if finding.severity == "pending"]
            return []
        assert self._site
        reported_ids = {finding.id for finding in session.findings}
        for finding in self._pending:
            if finding.id not in reported_ids:
                session.note(finding)
        if self._site.owns_driver and not self._site.system.is_mac and not self._pending:
            actual = state_of(session, self._site).version or "none"
            if actual != self.former.version:
                raise HostError(
                    f"The installed driver is {actual}, but {self.former.version} was expected. "
                    "Apply a stack with that [driver] version."
                )
        return []
