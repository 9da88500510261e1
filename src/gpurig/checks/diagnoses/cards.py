"""Whether the cards are there, and answer."""

import re
from collections import Counter
from collections.abc import Iterator

from gpurig.catalog import tables
from gpurig.catalog.gpus import UnknownCard, identify
from gpurig.checks.picture import Base
from gpurig.report import Finding

_COLD_START = "Power the host off and on. If it happens again, check the card's power, cooling and seating."


def name_of(card: str) -> str:
    try:
        return identify(card, tables.load()).name
    except UnknownCard:
        return card


def described(base: Base) -> str:
    """ "2 x Tesla T4, Quadro P400", by the driver's names where it knows every card."""
    reported = [gpu.name for gpu in base.smi.gpus]
    names = reported if len(reported) == len(base.cards) else map(name_of, base.cards)
    return ", ".join(
        f"{count} x {name}" if count > 1 else name for name, count in sorted(Counter(names).items())
    )


def lost(base: Base) -> Iterator[Finding]:
    hardware, signs = base.hardware, []
    signs += [
        f"{name_of(s.pci_id)} at {s.address} no longer answers on the bus"
        for s in base.slots
        if not s.answers
    ]
    # A guest sees the cards that the kernel knows, but not always the bus.
    if not base.system.guest_of:
        present = {slot.address for slot in hardware.slots}
        signs += [f"the card at {each} has left the bus" for each in hardware.known if each not in present]
    if re.search("GPU is lost|Unable to determine the device handle", base.smi.complaint):
        signs.append(f"nvidia-smi says: {base.smi.complaint}")
    if not signs and len(base.smi.gpus) < max(1, len(base.cards)):
        signs += [f"the kernel's log says: {line}" for line in hardware.log if "fallen off the bus" in line][
            -1:
        ]
    if signs:
        yield Finding(
            "gpu-off-bus", "error", f"A card has fallen off the bus: {'; '.join(signs)}.", _COLD_START
        )


def unseen(base: Base) -> Iterator[Finding]:
    """Cards that the bus has, and that a working driver leaves out."""
    if base.smi.state == "answered" and len(base.smi.gpus) < len(base.cards):
        listed = {gpu.address for gpu in base.smi.gpus}
        missing = [f"{name_of(s.pci_id)} at {s.address}" for s in base.slots if s.address not in listed]
        yield Finding(
            "gpu-unseen",
            # A container is often given only some of its machine's cards.
            "warning" if base.system.guest_of else "error",
            f"The bus has {len(base.cards)} cards, and nvidia-smi lists {len(base.smi.gpus)}. "
            f"It leaves out: {', '.join(missing)}.",
            "`sudo dmesg | grep NVRM` says why the driver did not take the card.",
        )


def access(base: Base) -> Iterator[Finding]:
    if closed := base.hardware.closed:
        evidence = f"The SSH user may not open {', '.join(closed)}."
        yield Finding("gpu-forbidden", "error", evidence, "Add the user to the group that owns those files.")


def unknown(base: Base) -> Iterator[Finding]:
    for problem in base.site.unknown_cards:
        card, _, how = problem.partition(" To teach")
        yield Finding("gpu-unknown", "info", f"{card} No version was checked against it.", f"To teach{how}")
