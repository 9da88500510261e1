"""The cards as the PCI bus shows them, and what builds and wheels ask of the processor and the memory."""

from dataclasses import dataclass

from gpurig.facts.probe import Probe, fields, records


@dataclass(frozen=True)
class Slot:
    address: str  # "0000:3b:00.0"
    pci_id: str
    holder: str  # the kernel driver that has the card, if any
    answers: bool

    @property
    def lent(self) -> bool:
        """Set aside for a virtual machine."""
        return self.holder in ("vfio-pci", "pci-stub", "pciback")


@dataclass(frozen=True)
class Hardware:
    slots: tuple[Slot, ...]
    known: tuple[str, ...]  # the addresses at which the loaded module found cards
    closed: tuple[str, ...]  # device files that this user may not open
    cores: int
    memory_mib: int  # 0: not known
    cpu_flags: frozenset[str]  # empty on anything but x86 Linux
    log: tuple[str, ...]


@dataclass(frozen=True)
class HardwareProbe(Probe[Hardware]):
    about = "the PCI bus"
    function = "probe_hardware"

    def read(self, output: str) -> Hardware:
        one, many = fields(output), records(output)
        slots = (line.split("\t") for line in many.get("slot", ()))
        return Hardware(
            slots=tuple(
                Slot(address, pci_id, holder, got != "ffff") for address, pci_id, holder, got in slots
            ),
            known=tuple(many.get("known", ())),
            closed=tuple(many.get("closed", ())),
            cores=int(one.get("cores") or 1),
            memory_mib=int(one.get("memory", 0)) // 1024,
            cpu_flags=frozenset(one.get("flags", "").split()),
            log=tuple(many.get("log", ())),
        )
