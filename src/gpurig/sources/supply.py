"""What the controller fetched for its hosts in this run. A bundle is one of these, written to a file."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

from gevent.lock import RLock

from gpurig.errors import HostError
from gpurig.onhost.urls import Url
from gpurig.sources import shared


@dataclass(frozen=True)
class Reply:
    status: int
    sha256: str  # of its body, which is in the controller's cache
    headers: dict[str, str] = field(default_factory=dict)


class NotInBundle(HostError):
    pass


@dataclass
class Supply:
    mode: Literal["relay", "record", "replay"]
    replies: dict[str, Reply] = field(default_factory=dict)
    files: set[str] = field(default_factory=set)  # by sha256, beside the replies' bodies
    _turns: defaultdict[str, RLock] = field(default_factory=lambda: defaultdict(RLock))

    def reply(self, address: str, details: object, fetch: Callable[[], Reply]) -> Reply:
        """Each request is made once. It is known by a hash, since an address can hold a token."""
        key = hashlib.sha256(json.dumps([Url.parse(address).without_login, details]).encode()).hexdigest()
        with self._turns[key]:
            if key in self.replies:
                return self.replies[key]
            if self.mode == "replay":
                raise self.lacking(address)
            reply = fetch()
            if reply.status < 400 or reply.status == 404:
                self.replies[key] = reply
        return reply

    def lacking(self, what: str) -> NotInBundle:
        return NotInBundle(
            f"The bundle lacks {what}. Make it again, with this stack, on a fresh machine like this one."
        )


_active: list[Supply] = []


def active() -> Supply | None:
    return _active[-1] if _active else None


@contextmanager
def using(supply: Supply) -> Iterator[None]:
    # What this process remembers from an earlier run would pass the supply by.
    shared.forget()
    _active.append(supply)
    try:
        yield
    finally:
        _active.pop()
        shared.forget()
