"""Where the hosts of one run agree on who builds which wheel.

Each host says what it has and lacks. Only one that lacks a wheel, or is the named builder, waits for others.
"""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import gevent
from gevent.event import Event

from gpurig.deploys.builds.probes import Room
from gpurig.deploys.builds.record import Fit, Record
from gpurig.engine.session import Session
from gpurig.engine.steps import Resource
from gpurig.errors import HostError

# A host that has said nothing by then is left out of the plan for the others.
PATIENCE = 120


@dataclass(frozen=True, eq=False)
class Member:
    """One wheel on one host."""

    session: Session
    path: str
    key: str
    needs: Fit
    holds: Record | None = None
    lacking: bool = False  # neither the host nor the controller has one that suits it
    builder: str | None = None  # the one that its stack names
    room: Room | None = None
    jobs: int = 0
    obstacle: str = ""
    wheel: Resource | None = None

    @property
    def host(self) -> str:
        return str(self.session.host.name)

    @property
    def started(self) -> Fit | None:
        started = self.room and self.room.started
        return started.fit if started and started.key == self.key else None

    @property
    def building(self) -> Fit | None:
        return self.started if self.room and self.room.running else None


@dataclass(eq=False)
class Order:
    """A wheel that one host makes, or has, for itself and for others."""

    maker: Member
    fit: Fit
    is_new: bool = True
    record: Record | None = None  # once it is there
    takers: list[Member] = field(default_factory=list)
    done: Event = field(default_factory=Event)

    def finish(self, record: Record) -> None:
        self.record = record
        self.done.set()


class Board:
    def __init__(self) -> None:
        self._members: dict[Session, Sequence[Member]] = {}
        self._orders: list[Order] = []
        self._settled: dict[tuple[Session, str], Order | HostError | None] = {}

    def announce(self, session: Session, members: Sequence[Member]) -> None:
        self._members[session] = members

    def is_settled(self, member: Member) -> bool:
        return bool(self._settled.get((member.session, member.path)))

    def order_for(self, member: Member) -> Order | None:
        """Decided once, so that applying does what was planned."""
        place = member.session, member.path
        if place not in self._settled or (member.lacking and not self._settled[place]):
            self._settled.pop(place, None)
            if not any(each.path == member.path for each in self._members.get(member.session, ())):
                self._members[member.session] = [*self._members.get(member.session, ()), member]
            self._wait_for(member.session.peers)
            if place not in self._settled:
                self._settle(member)
        if isinstance(outcome := self._settled[place], HostError):
            raise outcome
        return outcome

    def _wait_for(self, peers: Sequence[Session]) -> None:
        deadline = time.monotonic() + PATIENCE
        for peer in peers:
            while peer not in self._members and not peer.ended.is_set() and time.monotonic() < deadline:
                gevent.sleep(0.02)

    def _settle(self, asker: Member) -> None:
        alike = [
            member
            for peer in asker.session.peers
            for member in self._members.get(peer, ())
            if member.key == asker.key and (member.session, member.path) not in self._settled
            # One that lacks it and has ended has failed on something else.
            if member.holds or not peer.ended.is_set()
        ]
        self._settled |= {(member.session, member.path): None for member in alike}
        for member in alike:
            if member.holds:
                self._orders.append(order := Order(member, member.holds.fit, is_new=False))
                order.finish(member.holds)
            elif member.lacking and (fit := member.building) and not fit.fault(member.needs):
                self._orders.append(order := Order(member, fit))
                self._give(order, member)
        by_builder = defaultdict(list)
        for member in alike:
            if member.lacking and not self._settled[member.session, member.path]:
                by_builder[member.builder].append(member)
        for name, lacking in by_builder.items():
            self._provide(lacking, name, alike)

    def _provide(self, lacking: list[Member], name: str | None, alike: list[Member]) -> None:
        left = []
        for member in lacking:
            fitting = (o for o in self._orders if o.maker.key == member.key and not o.fit.fault(member.needs))
            if order := max(fitting, key=lambda order: order.done.is_set(), default=None):
                self._give(order, member)
            else:
                left.append(member)
        if not left:
            return
        try:
            builder = self._builder(left, name, alike)
        except HostError as error:
            self._settled |= {(member.session, member.path): error for member in left}
            return
        # The builder's own wheel is replaced, so those who were to get that one get the new one.
        for old in [order for order in self._orders if order.maker is builder]:
            self._orders.remove(old)
            left += old.takers
        takers = list(dict.fromkeys([builder, *left]))
        self._orders.append(order := Order(builder, Fit.common([taker.needs for taker in takers])))
        for taker in takers:
            self._give(order, taker)

    def _builder(self, lacking: list[Member], name: str | None, alike: list[Member]) -> Member:
        able = [member for member in alike if member.host == name]
        if name and not able:
            peer = next((peer for peer in lacking[0].session.peers if peer.host.name == name), None)
            said = self._members.get(peer) if peer else None
            # A builder with another system or stack is of no use to these, so one of them builds.
            if said is None or any(member.key == lacking[0].key for member in said):
                state = "did not answer, or failed" if peer else "is not among the hosts of this run"
                raise HostError(
                    f"A wheel has to be built, and the builder {name} {state}. "
                    "Apply to both together, or change builds.builder."
                )
        able = able or lacking
        best = max(able, key=lambda member: (not member.obstacle, bool(member.started), member.jobs))
        if best.obstacle:
            raise HostError(f"{best.host} cannot build {best.path.rpartition('/')[2]}: {best.obstacle}.")
        return best

    def _give(self, order: Order, member: Member) -> None:
        order.takers.append(member)
        self._settled[member.session, member.path] = order


def board_of(session: Session) -> Board:
    """It hangs on the run's first host, and goes with it."""
    first = session.peers[0]
    owner, board = first.host.connector_data.get("gpurig-board", (None, None))
    if owner is not first:
        board = Board()
        first.host.connector_data["gpurig-board"] = first, board
    assert isinstance(board, Board)
    return board
