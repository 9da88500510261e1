"""What a host has to build with, and what it has built or is building."""

import re
from dataclasses import dataclass

from gpurig.deploys.builds.record import Record, read_record
from gpurig.facts.probe import Probe, fields, records

# Instruction sets. The kernel's list also has mitigations, which come and go with its updates.
_INSTRUCTIONS = re.compile(
    r"s?sse|avx|amx|fma|f16c|bmi|adx|v?aes|sha|v?pclmul|movbe|gfni|xop|asimd|sve|bf16|i8mm"
)


@dataclass(frozen=True)
class CpuProbe(Probe[frozenset[str]]):
    """The CPU's features, named as gcc's -m options name them."""

    about = "the CPU's features"
    function = "probe_cpu"

    def read(self, output: str) -> frozenset[str]:
        words = output.lower().replace("sse4_", "sse4.").replace("avx1.0", "avx").replace("_", "").split()
        return frozenset(filter(_INSTRUCTIONS.match, words))


@dataclass(frozen=True)
class Room:
    cores: int
    memory_mib: int
    swap_mib: int
    disk_mib: int  # free, or taken already by this build
    started: Record | None  # the build that was begun here and has not been finished
    running: bool


@dataclass(frozen=True)
class RoomProbe(Probe[Room]):
    folder: str
    enough_mib: int

    about = "the room for a build in {0}"
    function = "probe_room"

    def read(self, output: str) -> Room:
        figures, _, started = output.partition("\n\n")
        found = fields(figures)
        cores, memory, swap, disk = (int(found[name]) for name in ("cores", "memory", "swap", "disk"))
        return Room(cores, memory, swap, disk, read_record(started, self.folder), "running" in found)


@dataclass(frozen=True)
class InstalledWheels(Probe[set[str]]):
    """The hashes of the built wheels that went into an environment."""

    path: str

    function = "probe_installed_wheels"

    def read(self, output: str) -> set[str]:
        return set(records(output).get("wheel", ()))
