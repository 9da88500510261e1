"""Compares the packages that an environment has now with those that it is required to have."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from gpurig.inspection.pythons import Distribution


def list_violations(
    actual: Sequence[Distribution], recorded: Mapping[str, str], requirements: Iterable[str]
) -> Iterator[str]:
    """Describe each package of `recorded` that is missing, downgraded, or outside one of `requirements`.

    `recorded` has the versions that gpurig installed. `requirements` are the stack's and the lock's lines.
    """
    by_name: dict[str, list[Requirement]] = {}
    for requirement in (Requirement(line.partition(" --hash")[0]) for line in requirements):
        by_name.setdefault(canonicalize_name(requirement.name), []).append(requirement)
    for name, expected in recorded.items():
        versions = [each.version for each in actual if each.name == name]
        if not versions:
            yield f"{name} {expected} is missing"
        for version in versions:
            if not _is_acceptable(version, expected, by_name.get(name, [])):
                yield f"{name} is {version}, not {expected}"


def has_upgrades(actual: Sequence[Distribution], recorded: Mapping[str, str]) -> bool:
    return any(_compare_versions(each.version, recorded.get(each.name, "")) > 0 for each in actual)


def _is_acceptable(version: str, expected: str, requirements: Sequence[Requirement]) -> bool:
    if not (order := _compare_versions(version, expected)):
        return True
    # A requirement that `expected` does not satisfy has a marker that excluded it from the install.
    return order > 0 and not any(
        each.url or (each.specifier.contains(expected, True) and not each.specifier.contains(version, True))
        for each in requirements
    )


def _compare_versions(left: str, right: str) -> int:
    """Return 1, 0 or -1. An invalid version gives 0, and the receipt alone then decides."""
    with suppress(InvalidVersion):
        return (Version(left) > Version(right)) - (Version(left) < Version(right))
    return 0
