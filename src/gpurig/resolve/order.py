"""Comparisons of versions that several parts of the resolver share."""

from functools import cache

from gpurig.versions import numbers, within


@cache
def newest_first(version: str) -> tuple[int, ...]:
    return (*(-part for part in numbers(version)), 1)


@cache
def at_least(version: str, floor: str) -> bool:
    """A version that is less exact than the floor gets the benefit of the doubt: 7 may be 7.6."""
    have = _numbers(version)
    return have >= _numbers(floor)[: len(have)]


@cache
def agree(one: str, other: str) -> bool:
    """Whether both can name the same release, as 5.1 and 5.1.10 can."""
    return within(one, other) or within(other, one)


def major(version: str) -> int:
    return _numbers(version)[0]


def successor(version: str) -> str:
    """The first version that is no longer within this one: 8.10 for 8.9."""
    *start, last = numbers(version)
    return ".".join(map(str, (*start, last + 1)))


_numbers = cache(numbers)
