"""Known traps that no choice of versions avoids, so that they are at least explained."""

from gpurig.catalog.rows import Note
from gpurig.resolve.site import Site
from gpurig.resolve.target import Choice


def notes(subject: str, package: str, version: str | None, site: Site) -> list[Choice]:
    return [
        Choice(subject, "note", row.note)
        for row in site.catalog.rows(Note)
        if row.package == package and row.os in ("", site.machine.os)
        if version is None or row.versions.contains(version)
    ]
