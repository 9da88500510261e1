"""A folder that is built beside its place, listed in a receipt, and published by rename."""

import hashlib
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar

from gpurig.engine.session import Session
from gpurig.engine.steps import Resource, Step
from gpurig.engine.storage import Claim
from gpurig.errors import InputError
from gpurig.facts.probe import Probe
from gpurig.facts.receipts import TREE, PinsProbe, Receipt, ReceiptProbe
from gpurig.operations.downloads import Downloads
from gpurig.operations.files import Owner
from gpurig.operations.jobs import Job
from gpurig.report import Change
from gpurig.script import call, lines
from gpurig.sources.download import Download
from gpurig.sources.pins import PinnedFile, Pins


@dataclass(frozen=True)
class Recipe:
    """A script that fills the folder $stage. It may use $work, and finds its files in the cache."""

    script: str
    files: tuple[Download, ...] = ()
    installers: tuple[Download, ...] = ()  # files that it runs, and that leave nothing in the tree

    def pins(self) -> Pins:
        return Pins(
            files=tuple(PinnedFile(name=file.name, sha256=file.sha256, size=file.size) for file in self.files)
        )


def key_of(*inputs: object) -> str:
    """Stands for everything that decides a tree's content. Addresses do not, so mirrors can change."""
    return hashlib.sha256(json.dumps(inputs, default=str).encode()).hexdigest()


@dataclass(frozen=True)
class Tree(Resource):
    path: str
    label: str
    key: str
    owner: Owner
    cache: str
    # Called only when the tree must be built, since it may need the network.
    recipe: Callable[[Pins | None], Recipe] = field(compare=False)
    pins: Pins | None = None
    needs: tuple[str, ...] = ()
    licence: str = ""

    receipt_folder: ClassVar[str] = TREE

    @property
    def name(self) -> str:
        """What its changes are listed under."""
        return self.path

    def tools(self) -> tuple[str, ...]:
        return self.needs

    def probes(self) -> list[Probe[Any]]:
        receipt = ReceiptProbe(self.path, self.receipt_folder, user=self.owner.user)
        return [receipt, *([self.pins_probe()] if self.pins else [])]

    def pins_probe(self) -> PinsProbe:
        return PinsProbe(self.path, self.receipt_folder, user=self.owner.user)

    def difference(self, session: Session, receipt: Receipt) -> tuple[str, str] | None:
        """The action that is needed, if any, and its reason."""
        if not receipt.ours and receipt.present:
            return (
                "replace",
                "the path is taken: a directory's files stay, unless they conflict and it is moved aside",
            )
        if not receipt.ours:
            return "install", "it is not installed"
        if receipt.interrupted:
            return "replace", "its last replacement was interrupted"
        if receipt.key is None:
            return "repair", "its receipt is missing or damaged"
        if receipt.key != self.key:
            return (
                "replace",
                "its inputs changed" if receipt.label == self.label else f"it is {receipt.label}",
            )
        if self.pins and not self.pins.same_as(session.observe(self.pins_probe())):
            return "replace", "it is not what the lock pins"
        return ("repair", receipt.drift) if receipt.drift else None

    def script(self, header: str, recipe: Recipe) -> str:
        return call("install_tree", self.path, header, self.owner.backups, recipe.script)

    def claim_path(self, session: Session, action: str | None) -> None:
        digest = key_of(self.key, self.pins and self.pins.model_dump(mode="json"))
        claim = Claim(self.name, digest, self.label, replaces_content=action == "replace")
        # An earlier step that rewrites the tree has been checked, and restores the owners inside it.
        self.owner.claim(session, claim, will_write=action is not None and not session.changing(self.path))

    def steps(self, session: Session) -> Iterator[Step]:
        difference = self.difference(session, session.observe(self.probes()[0]))
        self.claim_path(session, difference[0] if difference else None)
        if not difference:
            return
        action, reason = difference
        recipe = self.recipe(self.pins)
        if self.pins and not Pins(files=self.pins.files).same_as(recipe.pins()):
            raise InputError(
                f"The files of {self.label} are not those in the lock. If that is meant, lock again."
            )
        sources = [f"file {file.sha256} {file.size} {file.name}" for file in recipe.files]
        # A job skips a tree that has this very header already, so it must tell one lock from another.
        lock = [f"lock {key_of(self.pins.requirements)}"] if self.pins else []
        header = lines(f"key {self.key}", f"label {self.label}", *lock, *sources)
        downloads = Downloads(self.cache, recipe.installers + recipe.files)
        session.wanted_files += downloads.files
        change = Change(self.name, action, f"{self.label}: {reason}", "", self.licence, downloads.size)
        yield Job(
            change,
            self.script(header, recipe),
            self.owner.user,
            downloads if downloads.files else None,
            disturbs=(self.path,) if action == "replace" else None,
        )
