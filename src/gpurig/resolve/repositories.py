"""Which of NVIDIA's package repositories serves a system."""

from gpurig.catalog.rows import Repository
from gpurig.catalog.tables import Catalog
from gpurig.versions import within

_REBUILDS = {"rocky": "rhel", "almalinux": "rhel", "centos": "rhel"}


def repository_for(os: str, os_version: str, catalog: Catalog) -> Repository | None:
    rows = [row for row in catalog.rows(Repository) if within(os_version, row.os_version)]
    return next((row for name in (os, _REBUILDS.get(os)) for row in rows if row.os == name), None)
