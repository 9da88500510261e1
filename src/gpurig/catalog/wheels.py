"""Joins releases, their GPU builds and their add-ons into the things that can be installed."""

from dataclasses import dataclass, replace
from functools import cache, cached_property

from packaging.version import InvalidVersion, Version

from gpurig.catalog.rows import GpuBuild, Limit, Release
from gpurig.catalog.tables import Catalog
from gpurig.versions import numbers

# Packages that install the same files.
_FAMILIES = {"tensorflow-gpu": "tensorflow", "tensorflow-cpu": "tensorflow"}


@dataclass(frozen=True, eq=False)
class Wheel:
    release: Release
    build: GpuBuild | None  # None: for the CPU

    @cached_property
    def version(self) -> Version:
        return Version(self.release.version)

    @property
    def variant(self) -> str:
        """As PyTorch spells it in a local version: cu126 or cpu."""
        return f"cu{self.build.cuda.replace('.', '')}" if self.build else "cpu"

    def __str__(self) -> str:
        return f"{self.release.package} {self.release.version}"


def family(package: str) -> str:
    return _FAMILIES.get(package, package)


@cache
def packages(catalog: Catalog) -> dict[str, str | None]:
    """Every package of the catalog, with the framework that it is an add-on of."""
    return {row.package: row.needs.name if row.needs else None for row in catalog.rows(Release)}


@cache
def wheels(package: str, platform: str, catalog: Catalog) -> list[Wheel]:
    """Each release once per GPU build for that platform and once for the CPU, newest first."""
    releases = [row for row in catalog.rows(Release) if row.package == package]
    releases.sort(key=lambda row: numbers(row.version), reverse=True)
    return [*_built(release, platform, catalog) for release in releases]


def unlisted_patch(package: str, version: str, platform: str, catalog: Catalog) -> list[Wheel]:
    """A release that the catalog lacks, taken to be like the newest known one of its series."""
    series = [w for w in wheels(package, platform, catalog) if w.version.release[:2] == numbers(version)[:2]]
    try:
        parsed = Version(version)
    except InvalidVersion:
        return []
    if not series or any(wheel.version == parsed for wheel in series):
        return []
    release = replace(series[0].release, version=version, source="")
    return [Wheel(release, wheel.build) for wheel in series if wheel.release is series[0].release]


@cache
def limits(package: str, version: str, catalog: Catalog) -> list[Limit]:
    parsed = Version(version)
    return [row for row in catalog.rows(Limit) if row.package == family(package) and parsed in row.versions]


def _built(release: Release, platform: str, catalog: Catalog) -> list[Wheel]:
    version = Version(release.version)
    builds = [row for row in _builds(release.package, platform, catalog) if version in row.versions]
    return [Wheel(release, build) for build in (*builds, None)]


@cache
def _builds(package: str, platform: str, catalog: Catalog) -> list[GpuBuild]:
    """The default wheel first, then by CUDA version."""
    builds = [row for row in catalog.rows(GpuBuild) if row.package == package and platform in row.platforms]
    return sorted(builds, key=lambda row: (not row.backend, numbers(row.cuda)), reverse=True)
