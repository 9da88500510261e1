"""Debian packages, and the sources that apt takes them from."""

import base64
import gzip
import re
from collections.abc import Iterator
from dataclasses import dataclass

from gpurig.facts.probe import Probe


@dataclass(frozen=True)
class Package:
    version: str
    source: str
    held: bool


@dataclass(frozen=True)
class DpkgProbe(Probe[dict[str, Package]]):
    """The packages that are fully installed."""

    about = "the package database"
    function = "probe_dpkg"

    def read(self, output: str) -> dict[str, Package]:
        rows = (line.split("\t") for line in gzip.decompress(base64.b64decode(output)).decode().splitlines())
        return {
            name.partition(":")[0]: Package(version, source, status.startswith("hold"))
            for name, version, status, source in rows
            if status.endswith(" ok installed") and not name.endswith(":i386")
        }


@dataclass(frozen=True)
class AptSource:
    file: str
    uri: str
    suite: str
    components: tuple[str, ...]
    options: tuple[str, ...]  # as the one-line format writes them: "signed-by=/usr/share/..."


@dataclass(frozen=True)
class AptSourcesProbe(Probe[list[AptSource]]):
    about = "apt's sources"
    function = "probe_apt_sources"

    def read(self, output: str) -> list[AptSource]:
        parts = output.split("\1")[1:]
        return [
            source
            for file, text in zip(parts[::2], parts[1::2], strict=False)
            for source in (_stanzas if file.endswith(".sources") else _one_liners)(file, text)
        ]


def _one_liners(file: str, text: str) -> Iterator[AptSource]:
    for line in text.splitlines():
        if found := re.match(r"\s*deb\s+(?:\[([^]]*)\]\s*)?(\S+)\s+(\S+)(.*)", line.partition("#")[0]):
            yield AptSource(
                file, found[2], found[3], tuple(found[4].split()), tuple((found[1] or "").split())
            )


def _stanzas(file: str, text: str) -> Iterator[AptSource]:
    for stanza in re.split(r"\n\s*\n", re.sub(r"(?m)^#.*\n?", "", text)):
        pairs = re.findall(r"(?m)^([\w-]+):(.*(?:\n[ \t].*)*)", stanza)
        values = {key.lower(): value.split() for key, value in pairs}
        if "deb" in values.get("types", ()) and values.get("enabled") != ["no"]:
            options = tuple(
                f"{key}={','.join(values[key])}" for key in ("signed-by", "trusted") if key in values
            )
            for uri in values.get("uris", ()):
                for suite in values.get("suites", ()):
                    yield AptSource(file, uri, suite, tuple(values.get("components", ())), options)
