"""An environment that holds built wheels. It is compared with them by hash, not by version."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from gpurig.deploys.builds.probes import InstalledWheels
from gpurig.deploys.builds.wheels import Improvised, WheelTree
from gpurig.engine.session import Session
from gpurig.engine.shell import Shell
from gpurig.engine.steps import Step
from gpurig.facts.probe import Probe
from gpurig.facts.receipts import Receipt
from gpurig.operations.trees import Recipe, Tree
from gpurig.script import call


@dataclass(frozen=True, kw_only=True)
class EnvWithWheels(Tree):
    wheels: Sequence[WheelTree] = field(compare=False)
    keys: tuple[str, ...]  # all under which it counts as installed

    def probes(self) -> list[Probe[Any]]:
        return [*super().probes(), InstalledWheels(self.path, user=self.owner.user)]

    def difference(self, session: Session, receipt: Receipt) -> tuple[str, str] | None:
        if difference := super().difference(
            session, replace(receipt, key=self.key) if receipt.key in self.keys else receipt
        ):
            return difference
        coming = [(session.changing(wheel.path), wheel.coming(session)) for wheel in self.wheels]
        if any(changing and not record for changing, record in coming):
            return "replace", "a wheel in it is built anew"
        hashes = {*record.wheels for _, record in coming if record}
        same = hashes == session.observe(self.probes()[-1])
        return None if same else ("replace", "it holds another build of a wheel")

    def script(self, header: str, recipe: Recipe) -> str:
        folders = [wheel.path for wheel in self.wheels]
        return call("install_with_wheels", self.path, header, self.owner.backups, recipe.script, *folders)

    def steps(self, session: Session) -> Iterator[Step]:
        for job in super().steps(session):

            def work(session: Session, shell: Shell, job: Step = job) -> None:
                # A build may have ended while no controller was attached.
                for wheel in self.wheels:
                    wheel.keep(session, shell)
                job.run(session, shell)

            yield Improvised(job.change, job.script, job.user, work)
