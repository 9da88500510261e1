"""Files and links that are wholly gpurig's, and edits to files that are someone else's."""

import base64
import difflib
import hashlib
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from gpurig.engine.session import Session
from gpurig.engine.steps import Resource, Step
from gpurig.engine.storage import Claim
from gpurig.errors import HostError
from gpurig.facts.paths import PathProbe, PathState, Same
from gpurig.facts.probe import Probe
from gpurig.report import Change
from gpurig.script import call


@dataclass(frozen=True)
class Owner:
    """Who writes a file, and where what it replaces is kept."""

    user: str
    backups: str

    def claim(self, session: Session, claim: Claim, *, will_write: bool) -> None:
        """Declare the content that this host expects, and check that it may write it."""
        if storage := session.storage:
            storage.add_claim(claim)
            storage.add_journal(claim.path, self.user, self.backups)
            if will_write and self.user == "root":
                storage.check_root_write(claim.path)


@dataclass(frozen=True)
class File(Resource):
    path: str
    content: str
    owner: Owner
    mode: str = "644"

    def probes(self) -> list[PathProbe]:
        return [PathProbe(self.path, user=self.owner.user)]

    def steps(self, session: Session) -> Iterator[Step]:
        seen, wanted = session.observe(self.probes()[0]), self.content.encode()
        if seen.kind is None:
            action, reason = "create", "it does not exist"
        elif seen.kind != "file" or seen.link:
            action, reason = "replace", "it is not a regular file"
        elif seen.content != wanted:
            action, reason = "update", "its content differs"
        elif (seen.mode, seen.owner) != (self.mode, self.owner.user):
            action, reason = "update", f"its mode is {seen.mode} and its owner {seen.owner}"
        else:
            action, reason = "", ""
        digest = hashlib.sha256(wanted).hexdigest()
        claim = Claim(seen.path, digest, "one content", action == "update")
        self.owner.claim(session, claim, will_write=bool(action))
        if not action:
            return
        yield Step(
            Change(self.path, action, reason, diff=_diff(seen.content, wanted)),
            call("put_file", self.path, self.mode, self.content, self.owner.backups),
            self.owner.user,
        )


@dataclass(frozen=True)
class Link(Resource):
    path: str
    target: str
    owner: Owner

    def probes(self) -> tuple[PathProbe, Same]:
        user = self.owner.user
        return PathProbe(self.path, most_bytes=0, user=user), Same(self.path, self.target, user=user)

    def steps(self, session: Session) -> Iterator[Step]:
        look, same = self.probes()
        seen = session.observe(look)
        is_current = seen.link == self.target or session.observe(same)
        claim = Claim(seen.path, self.target, f"a link to {self.target}", bool(seen.link) and not is_current)
        self.owner.claim(session, claim, will_write=not is_current)
        if is_current:
            return
        if seen.link:
            reason = f"it leads to {seen.link}, not to {self.target}"
        elif seen.kind:
            reason = f"it should lead to {self.target}; the {seen.kind} that is there is backed up"
        else:
            reason = f"it should lead to {self.target}"
        yield Step(
            Change(self.path, "link", reason),
            call("put_link", self.path, self.target, self.owner.backups),
            self.owner.user,
            disturbs=(self.path,) if seen.kind else None,
        )


@dataclass(frozen=True)
class Edit(Resource):
    """Changes part of a file that is not ours. The rest of it stays, as do its owner, mode and links."""

    path: str
    owner: Owner

    @abstractmethod
    def edited(self, seen: PathState) -> tuple[bytes, str]:
        """The content that the file should have, and why it must change if that differs."""

    def probes(self) -> list[Probe[Any]]:
        return [PathProbe(self.path, user=self.owner.user)]

    def steps(self, session: Session) -> Iterator[Step]:
        seen = session.observe(PathProbe(self.path, user=self.owner.user))
        if storage := session.storage:
            storage.add_journal(seen.path, self.owner.user, self.owner.backups)
            for name, value in self.list_settings().items():
                setting = f"{name} = {value!r}"
                storage.add_claim(Claim(seen.path, setting, setting), part=name)
        yield from self._plan_edit(session, seen)

    def list_settings(self) -> Mapping[str, object]:
        """Return the values, by name, on which hosts that share the file must agree."""
        return {}

    def _plan_edit(self, session: Session, seen: PathState) -> Iterator[Step]:
        if seen.kind not in (None, "file"):
            raise HostError(f"{seen.path} is not a file, so it cannot be edited. Move it away.")
        wanted, reason = self.edited(seen)
        if wanted == seen.content:
            return

        def plan_again() -> list[Step]:
            return [*self._plan_edit(session, session.look_again(PathProbe(self.path, user=self.owner.user)))]

        is_shared = session.storage and session.storage.facts.get_shared_id(seen.path)
        yield Step(
            Change(seen.path, "edit" if seen.kind else "create", reason, diff=_diff(seen.content, wanted)),
            call("edit_file", seen.path, _encoded(seen.content), _encoded(wanted), self.owner.backups),
            self.owner.user,
            on_conflict=plan_again if is_shared else None,
        )


def _encoded(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _diff(before: bytes, after: bytes) -> str:
    # No context lines: the rest of a user's file may hold secrets.
    old, new = (content.decode(errors="replace").splitlines() for content in (before, after))
    return "\n".join(list(difflib.unified_diff(old, new, n=0, lineterm=""))[2:])
