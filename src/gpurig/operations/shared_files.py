"""A file of gpurig's in which each prefix on the host has its own lines."""

import base64
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace

from gpurig.engine.session import Session
from gpurig.engine.steps import Resource, Step
from gpurig.facts.paths import PathProbe
from gpurig.operations.files import File, Owner
from gpurig.report import Change
from gpurig.script import call, lines


@dataclass(frozen=True)
class SharedFile(Resource):
    path: str
    owner: Owner

    @abstractmethod
    def merge_content(self, content: str) -> str:
        """Return `content` with this prefix's lines as they should be. An empty result deletes the file."""

    def probes(self) -> list[PathProbe]:
        return [PathProbe(self.path, user=self.owner.user)]

    def steps(self, session: Session) -> Iterator[Step]:
        actual = session.observe(self.probes()[0]).content
        # Another prefix's run can add its lines while this plan waits for approval.
        guard = call("assert_file_unchanged", self.path, base64.b64encode(actual).decode())
        if expected := self.merge_content(actual.decode(errors="replace")):
            for step in File(self.path, expected, self.owner).steps(session):
                yield replace(step, script=lines(guard, step.script))
        elif actual:
            script = lines(guard, call("delete_file", self.path, self.owner.backups))
            yield Step(Change(self.path, "remove", "no prefix has an entry in it"), script, self.owner.user)
