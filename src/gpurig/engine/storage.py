"""What one host's resources expect of paths that other hosts or other accounts can write too."""

import secrets
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from gevent.lock import Semaphore

from gpurig.errors import InputError
from gpurig.facts.storage import Storage


@dataclass(frozen=True)
class Claim:
    """The content that a host expects at a shared path."""

    path: str
    digest: str
    description: str
    replaces_content: bool = False  # the path exists, and this host would change it


@dataclass
class SharedRun:
    """What the hosts of one run have in common."""

    id: str = field(default_factory=lambda: secrets.token_hex(8))
    # By shared id. The controller uploads to a shared cache through one host at a time.
    cache_locks: defaultdict[str, Semaphore] = field(default_factory=lambda: defaultdict(Semaphore))


@dataclass
class HostStorage:
    """It is filled in while a host plans, and replaced with each snapshot."""

    facts: Storage
    prefix: str
    owner: str  # who writes the prefix
    login_user: str
    login_home: str
    # False where root is squashed, or the mount is read-only. It can take a round trip.
    is_writable_by_root: Callable[[], bool]
    claims: dict[str, Claim] = field(default_factory=dict)  # by shared id
    journals: set[tuple[str, str]] = field(default_factory=set)  # the user and backups of each shared path
    writes_prefix_as_root: bool = False
    unwritable_path: str | None = None  # the first that root has to change and cannot
    # Run once all hosts have planned, with the host names of the run; and after this host's changes.
    check_earlier_runs: Callable[[set[str]], None] | None = None
    record_claims: Callable[[], None] | None = None

    @property
    def prefix_id(self) -> str | None:
        return self.facts.get_shared_id(self.prefix)

    @property
    def is_shared(self) -> bool:
        return bool(self.prefix_id or self.claims or self.journals)

    def add_claim(self, claim: Claim, part: str = "") -> None:
        """`part` names a piece of the file, if hosts can set different pieces."""
        if shared_id := self.facts.get_shared_id(claim.path):
            self.claims[f"{shared_id}\t{part}"] = claim

    def add_journal(self, path: str, user: str, backups: str) -> None:
        if self.facts.get_shared_id(path):
            self.journals.add((user, backups))

    def check_root_write(self, path: str) -> None:
        """Refuse a planned change of `path` by root if another account could redirect it."""
        location = self.facts.find_location(path.rpartition("/")[0])
        for controller in location.controllers if location else ():
            if controller.blocks_root(self.login_user, self.login_home):
                raise InputError(
                    f"Root does not write to {path}, because {controller}. "
                    f"Run `{controller.fix}` on the host, or choose a prefix that only root controls."
                )
        if path.startswith(f"{self.prefix}/") and self.prefix_id:
            if self.is_writable_by_root():
                self.writes_prefix_as_root = True
            else:
                self.unwritable_path = self.unwritable_path or path

    def check_alone(self) -> None:
        if self.unwritable_path:
            raise self.create_unwritable_error()
        if self.check_earlier_runs:
            self.check_earlier_runs({self.facts.host_name})

    def create_unwritable_error(self) -> InputError:
        return InputError(
            f"Root cannot write to {self.unwritable_path}: the mount has root_squash or is read-only. Apply "
            "also to a host that can write it, or give the prefix to an ordinary account."
        )


def check_claims(host: str, storage: HostStorage, peers: dict[str, HostStorage]) -> None:
    """Refuse if one of `peers`, by host name, expects other content at a path that `host` shares."""
    for shared_id, claim in storage.claims.items():
        for name, peer in peers.items():
            if (other := peer.claims.get(shared_id)) and other.digest != claim.digest:
                raise create_conflict_error(claim, host, name, other.description)


def create_conflict_error(
    claim: Claim, host: str, peer: str, peer_description: str, hint: str = ""
) -> InputError:
    if peer_description == claim.description:
        peer_description = "another variant of it"
    return InputError(
        f"{host} and {peer} share {claim.path}, but {host} needs {claim.description} and {peer} needs "
        f"{peer_description}. Give each kind of host its own prefix, or name versions that suit both.{hint}"
    )
