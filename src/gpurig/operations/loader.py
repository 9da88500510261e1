"""The dynamic loader's cache."""

from collections.abc import Iterator
from dataclasses import dataclass

from gpurig.engine.session import Session
from gpurig.engine.steps import Resource, Step
from gpurig.facts.loader import LoaderProbe
from gpurig.report import Change


@dataclass(frozen=True)
class LoaderCache(Resource):
    """The cache knows every library in the folders. Judged by the cache, so a dead run cannot forget it."""

    folders: tuple[str, ...]
    follows: tuple[str, ...]  # paths whose change makes the cache stale

    def probes(self) -> list[LoaderProbe]:
        return [LoaderProbe(self.folders)]

    def steps(self, session: Session) -> Iterator[Step]:
        changes = [change.resource for path in self.follows if (change := session.changing(path))]
        reasons = [f"{', '.join(changes)} will change"] if changes else session.observe(self.probes()[0])
        if reasons:
            yield Step(Change("/etc/ld.so.cache", "rebuild", reasons[0]), "ldconfig", "root")
