"""A reboot that the run lives through. It is known by the kernel's boot id, never by the uptime."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

from gpurig.engine.session import Session
from gpurig.engine.shell import Shell
from gpurig.engine.steps import Step
from gpurig.errors import Unreachable
from gpurig.facts.boot import BootIdProbe
from gpurig.report import Change, Finding

Check = Callable[[], None]

RESOURCE = "the host"
# Servers with many GPUs spend a long time in their firmware.
_LIMIT = 30 * 60


def reboot_or_report(session: Session, evidence: str, check: Check | None = None) -> list[Step]:
    """`check` runs just before the reboot, and raises to prevent it."""
    if any(change.resource == RESOURCE for change in session.made):
        session.note(
            Finding("reboot-did-not-help", "error", f"After a reboot: {evidence}", "Run `gpurig doctor`.")
        )
    elif session.is_local:
        session.note(Finding("reboot-pending", "pending", evidence, "Reboot this machine."))
    elif not session.policy.reboot:
        session.note(
            Finding("reboot-pending", "pending", evidence, "Reboot the host, or apply with --reboot.")
        )
    else:
        return [Reboot(Change(RESOURCE, "reboot", evidence), "reboot_soon", "root", check, disturbs=())]
    return []


@dataclass(frozen=True)
class Reboot(Step):
    check: Check | None = field(compare=False)

    def run(self, session: Session, shell: Shell) -> None:
        if self.check:
            self.check()
        before, deadline = session.look_again(BootIdProbe()), time.monotonic() + _LIMIT
        super().run(session, shell)
        session.doing("wait for it to come back")
        trouble = "Its boot id has not changed."
        while time.monotonic() < deadline:
            session.close()
            time.sleep(2)
            try:
                session.reconnect()
                if session.look_again(BootIdProbe()) != before:
                    # Jobs run in scopes of systemd's, and the driver's services start with the host.
                    session.shell.run("await_boot", session.shell.user)
                    return
            except Unreachable as error:
                trouble = str(error)
        raise Unreachable(f"The host has not come back {_LIMIT // 60} minutes after its reboot. {trouble}")
