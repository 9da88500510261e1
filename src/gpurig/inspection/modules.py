"""What decides whether the NVIDIA module can be built, and whether nouveau gets the card first."""

from collections.abc import Mapping
from dataclasses import dataclass

from gpurig.facts.probe import Probe, fields, records


@dataclass(frozen=True)
class ModuleCare:
    blacklists: tuple[str, ...]  # the files that keep nouveau out
    forbidden: bool  # so does the kernel's command line
    stale_images: Mapping[str, str]  # kernel -> its initramfs, which has none of those files
    cc: str  # the major version of the default compiler; empty if there is none
    kernel_gcc: Mapping[str, str]  # kernel -> the major version that built it
    other_gccs: frozenset[str]  # those of them that are installed under their own name
    unattended_upgrades: bool


@dataclass(frozen=True)
class ModuleCareProbe(Probe[ModuleCare]):
    kernels: tuple[str, ...]

    about = "the kernels' compilers and initramfs images"
    function = "probe_module_care"

    def read(self, output: str) -> ModuleCare:
        one, many = fields(output), records(output)
        return ModuleCare(
            blacklists=tuple(many.get("blacklist", ())),
            forbidden="forbidden" in one,
            stale_images=dict(line.partition(" ")[::2] for line in many.get("stale", ())),
            cc=one.get("cc", "").partition(".")[0],
            kernel_gcc=dict(line.partition(" ")[::2] for line in many.get("gcc", ())),
            other_gccs=frozenset(many.get("has", ())),
            unattended_upgrades="unattended" in one,
        )
