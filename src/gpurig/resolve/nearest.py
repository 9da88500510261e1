"""Finds the smallest changes to a refused stack that make it work, by resolving each."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from gpurig.errors import InputError
from gpurig.resolve.rules import Conflict
from gpurig.resolve.search import search
from gpurig.resolve.site import Site
from gpurig.resolve.target import Target
from gpurig.resolve.wishes import Wish, last_resorts, wishes
from gpurig.stack.model import Stack

_MOST = 3


@dataclass(frozen=True)
class Alternative:
    change: str
    stack: Stack


def alternatives(site: Site) -> list[Alternative]:
    return list(islice(_all(site), _MOST))


def _all(site: Site) -> Iterator[Alternative]:
    every = list(wishes(site))
    single = False
    for wish in every:
        # A build has no "auto" version, and its newest is often too new, so its neighbours are tried anyway.
        promising = (wish.near and "build" in wish.location) or _try([(wish, wish.loose)], site)
        if promising and (found := _closest([wish], site)):
            single = True
            yield found
    if not single and _try([(wish, wish.loose) for wish in every], site):
        needed = every
        for wish in every:
            rest = [other for other in needed if other is not wish]
            if _try([(other, other.loose) for other in rest], site):
                needed = rest
        if found := _closest(needed, site):
            yield found
    for wish in last_resorts(site):
        if found := _closest([wish], site):
            yield found


def _closest(changed: list[Wish], site: Site) -> Alternative | None:
    """Loosens these wishes, then moves each back as near to the user's value as works."""
    values = [(wish, wish.loose) for wish in changed]
    for index, wish in reversed(list(enumerate(changed))):
        for value in wish.near:
            trial = [*values[:index], (wish, value), *values[index + 1 :]]
            if _try(trial, site):
                values = trial
                break
    if not (result := _try(values, site)):
        return None
    stack, target = result
    return Alternative("; ".join(wish.describe(value, target) for wish, value in values), stack)


def _try(values: list[tuple[Wish, object]], site: Site) -> tuple[Stack, Target] | None:
    stack = site.stack
    for wish, value in values:
        stack = wish.put(stack, value)
    try:
        return stack, search(Site(stack, site.machine, site.catalog))
    except Conflict, InputError:
        return None
