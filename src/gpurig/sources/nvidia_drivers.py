"""NVIDIA's driver downloads: runfiles for Linux, and web drivers for macOS."""

import plistlib
import re
from xml.parsers.expat import ExpatError

from gpurig.errors import HostError, ImpossibleStack, InputError
from gpurig.resolve.target import Archive
from gpurig.sources import controller
from gpurig.sources.download import Download
from gpurig.stack.model import Driver
from gpurig.versions import within

SITE = "https://download.nvidia.com"
_MAC_LIST = "https://gfe.nvidia.com"


def runfile(wanted: Driver, version: str, arch: str, mirror: str | None) -> Download:
    if wanted.archive:
        return controller.as_download(Archive(wanted.archive, wanted.sha256))
    name = f"NVIDIA-Linux-{arch}-{version}.run"
    address = f"{mirror or SITE}/XFree86/Linux-{arch}/{version}/{name}"
    if not (sha256 := wanted.sha256 or controller.published_sha256(f"{address}.sha256sum")):
        raise InputError(
            f"There is no checksum at {address}.sha256sum. Give the file's sha256 in [driver]; "
            "for a data-centre release, also its address as `archive`."
        )
    return Download(name, address, sha256)


def web_driver(wanted: Driver, os_build: str, mirror: str | None) -> Download:
    """Each runs on one build of macOS only."""
    if wanted.archive:
        return controller.as_download(Archive(wanted.archive, wanted.sha256))
    address = f"{mirror or _MAC_LIST}/mac-update"
    try:
        updates = plistlib.loads(controller.document(address) or b"")["updates"]
        offered = {
            each["version"]: (each["downloadURL"], each["checksum"])
            for each in updates
            if each["OS"] == os_build
        }
    except ValueError, KeyError, TypeError, ExpatError:
        raise HostError(f"{address} is not NVIDIA's list of web drivers. Check the mirror.") from None
    version = next((each for each in offered if within(each, wanted.version)), None)
    if not version:
        has = f"only {', '.join(offered)}" if offered else "no web driver"
        raise ImpossibleStack(
            f"For macOS build {os_build}, NVIDIA has {has}. Leave [driver] out to keep Apple's own."
        )
    location, sha512 = offered[version]
    location = re.sub("^https?://[^/]*", lambda site: mirror or site[0], location)
    return controller.checked_by_sha512(location, sha512)
