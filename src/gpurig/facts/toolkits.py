"""CUDA toolkits and the cuDNN inside them, whoever installed them."""

import re
from dataclasses import dataclass

from gpurig.facts.probe import Probe, fields, records
from gpurig.resolve.machine import InstalledToolkit


def _toolkit(found: dict[str, str]) -> InstalledToolkit | None:
    if not found.get("version"):
        return None
    release = re.match(r"CUDA (\S+)", found.get("label", ""))
    return InstalledToolkit(
        found["version"], release[1] if release else None, found.get("cudnn") or None, "managed" in found
    )


@dataclass(frozen=True)
class ToolkitProbe(Probe[InstalledToolkit | None]):
    path: str

    function = "probe_toolkit"

    def read(self, output: str) -> InstalledToolkit | None:
        return _toolkit(fields(output))


@dataclass(frozen=True)
class ToolkitsProbe(Probe[tuple[InstalledToolkit, ...]]):
    """The working toolkits under a prefix, the default one first."""

    prefix: str
    stem: str = "cuda"

    about = "the toolkits in {0}"
    function = "probe_toolkits"

    def read(self, output: str) -> tuple[InstalledToolkit, ...]:
        blocks = sorted(map(fields, output.split("\n\n")), key=lambda block: "default" not in block)
        return tuple(
            toolkit
            for block in blocks
            if (toolkit := _toolkit(block)) and toolkit.version == block["toolkit"]
        )


@dataclass(frozen=True)
class ToolkitPackagesProbe(Probe[dict[str, str]]):
    """For each damaged package of a toolkit from NVIDIA's repository, a file that is missing or altered."""

    manager: str
    suffix: str  # "-12-8"

    about = "the toolkit's packages"
    function = "probe_toolkit_packages"

    def read(self, output: str) -> dict[str, str]:
        return fields(output.strip()) if output.strip() else {}


@dataclass(frozen=True)
class CudnnFile:
    name: str
    link: str | None
    readable_by_all: bool
    in_receipt: bool


@dataclass(frozen=True)
class CudnnState:
    version: str | None  # according to its header
    files: tuple[CudnnFile, ...]


@dataclass(frozen=True)
class CudnnProbe(Probe[CudnnState]):
    toolkit: str

    about = "cuDNN in {0}"
    function = "probe_cudnn"

    def read(self, output: str) -> CudnnState:
        found = records(output)
        files = []
        for entry in (line for line in output.split("\n") if "\t" in line):
            _, mode, _, _, _, link, path = entry.split("\t", 6)
            listed = path in found.get("listed", ())
            files.append(CudnnFile(path.rpartition("/")[2], link or None, bool(int(mode, 8) & 4), listed))
        return CudnnState(fields(output).get("version") or None, tuple(files))
