"""Bazel's release files."""

from gpurig.catalog import tables
from gpurig.catalog.rows import Bazel
from gpurig.errors import InputError
from gpurig.sources import controller
from gpurig.sources.download import Download
from gpurig.versions import numbers

RELEASES = "https://github.com/bazelbuild/bazel/releases/download"
_BINARIES_SINCE = {"linux-x86_64": (0,), "darwin-x86_64": (0,), "linux-arm64": (3, 4), "darwin-arm64": (4, 1)}


def is_installer(version: str) -> bool:
    """Before 1.0, only the self-extracting installer exists for every release."""
    return numbers(version) < (1,)


def platform_of(arch: str, is_mac: bool) -> str:
    return f"{'darwin' if is_mac else 'linux'}-{'arm64' if arch == 'aarch64' else arch}"


def has_binary(version: str, platform: str) -> bool:
    return platform in _BINARIES_SINCE and numbers(version) >= _BINARIES_SINCE[platform]


def dist_file(version: str, sha256: str | None, mirror: str | None) -> Download:
    """The only source that bootstraps: a checkout lacks its generated files."""
    known = (row.dist_sha256 for row in tables.load().rows(Bazel) if row.version == version)
    return _published(version, f"bazel-{version}-dist.zip", sha256 or next(known, None), mirror)


def release_file(version: str, platform: str, sha256: str | None, mirror: str | None) -> Download:
    name = (
        f"bazel-{version}-installer-{platform}.sh" if is_installer(version) else f"bazel-{version}-{platform}"
    )
    return _published(version, name, sha256, mirror)


def _published(version: str, name: str, sha256: str | None, mirror: str | None) -> Download:
    address = f"{mirror or RELEASES}/{version}/{name}"
    if sha256 is None:
        sha256 = controller.published_sha256(f"{address}.sha256")
        if not sha256:
            raise InputError(
                f"There is no checksum at {address}.sha256. If that file exists, "
                "give its sha256 beside its version in the stack."
            )
    return Download(name, address, sha256)
