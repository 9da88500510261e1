"""The record of one host's climb."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field

from gpurig.engine.session import Session
from gpurig.report import Check, Finding, Outcome, Timing


@dataclass(frozen=True)
class Gpu:
    index: int  # in the order of the bus
    name: str

    def __str__(self) -> str:
        return f"GPU {self.index}, {self.name}"


@dataclass(frozen=True)
class Gpus:
    """The cards to compute on, or why there are none."""

    usable: tuple[Gpu, ...] = ()
    why_none: str = ""


@dataclass
class Ladder:
    session: Session
    checks: list[Check] = field(default_factory=list)
    timings: list[Timing] = field(default_factory=list)
    _since: float = field(default_factory=time.monotonic)

    @property
    def user(self) -> str:
        """Who runs the checks, also when the shell is root's."""
        return self.session.shell.login.user

    def judge(self, rung: str, subject: str, findings: Iterable[Finding], proof: str) -> bool:
        """The step passes, with its proof, unless one of the findings is grave."""
        found = list(findings)
        for finding in found:
            self.session.note(finding)
        grave = [finding for finding in found if finding.severity in ("error", "pending")]
        self._record(rung, subject, "failed" if grave else "passed", grave[0].evidence if grave else proof)
        return not grave

    def skip(self, rung: str, subject: str, why: str) -> None:
        self._record(rung, subject, "not run", why)

    def _record(self, rung: str, subject: str, outcome: Outcome, detail: str) -> None:
        before, self._since = self._since, time.monotonic()
        self.checks.append(Check(rung, subject, outcome, detail, round(self._since - before, 3)))
