"""Filters candidates by rules, and explains an empty result with the fewest rules that cause it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations


class Conflict(Exception):
    """Facts that cannot all hold. A search discards most conflicts, so they are worded on demand."""

    def __init__(self, *facts: str, explain: Callable[[], Iterable[str]] = tuple) -> None:
        super().__init__()
        self._facts, self._explain = facts, explain

    @property
    def chain(self) -> list[str]:
        return [fact for fact in dict.fromkeys((*self._facts, *self._explain())) if fact]

    def after(self, *facts: str) -> Conflict:
        return Conflict(*facts, *self._facts, explain=self._explain)


@dataclass(frozen=True)
class Rule[T]:
    fact: str  # about the stack or the machine: "the host has a Tesla K80"
    allows: Callable[[T], bool]
    objection: Callable[[T], str] | None = None  # about a candidate that it rejects; None for a mere wish
    demand: Callable[[T], tuple[int, ...]] = lambda item: ()  # the smaller, the nearer the miss
    names_it: bool = False  # whether it says which candidates the user means


def narrow[T](candidates: Sequence[T], rules: Sequence[Rule[T]]) -> list[T]:
    """The candidates that every rule allows, in order. There must be candidates to begin with."""
    if allowed := [item for item in candidates if all(rule.allows(item) for rule in rules)]:
        return allowed
    raise Conflict(explain=lambda: _shortest_chain(candidates, rules))


def first[T, U](candidates: Iterable[T], attempt: Callable[[T], U]) -> U:
    """The first attempt that succeeds, or else the conflict of the most preferred candidate."""
    conflicts = []
    for candidate in candidates:
        try:
            return attempt(candidate)
        except Conflict as conflict:
            conflicts.append(conflict)
    raise conflicts[0]


def _shortest_chain[T](candidates: Sequence[T], rules: Sequence[Rule[T]]) -> list[str]:
    # Rules that reject the same candidates, such as those of eight equal cards, count once.
    rejections: dict[frozenset[int], Rule[T]] = {}
    for rule in rules:
        if rejected := frozenset(i for i, item in enumerate(candidates) if not rule.allows(item)):
            rejections.setdefault(rejected, rule)
    core = next(
        group
        for size in range(1, len(rejections) + 1)
        for group in combinations(rejections, size)
        if len(frozenset().union(*group)) == len(candidates)
    )
    chain = []
    for rejected in core:
        rule = rejections[rejected]
        chain.append(rule.fact)
        if rule.objection:
            # Of the candidates that fail on this rule alone, the nearest miss speaks for all.
            alone = rejected.difference(*(other for other in core if other is not rejected))
            items = [candidates[i] for i in sorted(alone)]
            meant = [item for item in items if all(r.allows(item) for r in rules if r.names_it)]
            chain.append(rule.objection(min(meant or items, key=rule.demand)))
    return chain
