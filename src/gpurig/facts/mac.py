"""A Mac's compilers and its NVIDIA web driver."""

import base64
import plistlib
import re
from collections.abc import Mapping
from dataclasses import dataclass

from gpurig.facts.probe import Probe, fields, records
from gpurig.versions import shorten


@dataclass(frozen=True)
class DeveloperTools:
    selected: str
    installed: Mapping[str, str]  # the version in each folder that xcode-select can take


@dataclass(frozen=True)
class XcodeProbe(Probe[DeveloperTools]):
    about = "the developer tools"
    function = "probe_xcode"

    def read(self, output: str) -> DeveloperTools:
        rows = (row.partition(" ") for row in records(output).get("tools", ()))
        return DeveloperTools(
            fields(output)["selected"], {path: shorten(version, 3) for version, _, path in rows}
        )


@dataclass(frozen=True)
class WebDriver:
    version: str | None
    os_build: str | None  # the one that it runs on
    chosen: bool  # over Apple's own, at the next boot
    loaded: bool
    fresh: bool  # installed since the last boot


@dataclass(frozen=True)
class WebDriverProbe(Probe[WebDriver]):
    about = "NVIDIA's web driver"
    function = "probe_web_driver"

    def read(self, output: str) -> WebDriver:
        found = fields(output)
        info = plistlib.loads(base64.b64decode(found["info"])) if "info" in found else {}
        version = re.search(r"\d{3}(\.\d+){2,}", info.get("CFBundleGetInfoString", ""))
        build = info.get("IOKitPersonalities", {}).get("NVDAStartup", {}).get("NVDARequiredOS")
        return WebDriver(
            version[0] if version else None, build, "chosen" in found, "loaded" in found, "fresh" in found
        )
