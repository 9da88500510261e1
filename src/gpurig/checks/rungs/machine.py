"""The lowest rungs: cards on the bus, and a driver that agrees with itself."""

from collections.abc import Iterator

from gpurig.catalog import tables
from gpurig.catalog.gpus import UnknownCard, identify
from gpurig.checks.diagnoses import cards, driver
from gpurig.checks.picture import Base
from gpurig.checks.rungs.ladder import Gpu, Gpus, Ladder
from gpurig.report import APPLY, Finding
from gpurig.stack.model import Stack
from gpurig.versions import within


def climb(ladder: Ladder, base: Base, stack: Stack, at_least: int | None) -> Gpus:
    """`at_least` is how many cards the host ought to have. Without it, the stack tells."""
    has_driver = bool(stack.driver and not stack.driver.absent)
    if at_least is None:
        at_least = int(has_driver) if stack.gpus is None else len(stack.gpus)
    faults = [*cards.lost(base), *_too_few(base, at_least)]
    if stack.gpus == () and not at_least:
        why = "the stack is for no GPU"
    elif stack.driver and stack.driver.absent:
        why = "the stack has no driver"
    elif not base.cards and not faults:
        why = "the host has no GPU"
    else:
        if not ladder.judge("cards", "", faults, cards.described(base)):
            why = "the cards failed"
            ladder.skip("driver", "", why)
            return Gpus(why_none=why)
        return _chosen(base, stack) if _driver(ladder, base, stack) else Gpus(why_none="the driver failed")
    ladder.skip("cards", "", why)
    ladder.skip("driver", "", why)
    return Gpus(why_none=why)


def _too_few(base: Base, at_least: int) -> Iterator[Finding]:
    if len(base.cards) < at_least:
        due = f"{at_least} GPUs" if at_least > 1 else "a GPU"
        evidence = f"The host ought to have {due}, and has {cards.described(base) or 'none'}."
        fix = "Check the cards' seating and power. For a host without any, put `gpus = []` in its stack."
        yield Finding("gpu-missing", "error", evidence, fix)


def _driver(ladder: Ladder, base: Base, stack: Stack) -> bool:
    found = [*cards.access(base), *(each for each in driver.findings(base) if each.severity != "info")]
    wanted = stack.driver.version if stack.driver else "auto"
    if base.driver and not base.system.guest_of and not within(base.driver, wanted):
        evidence = f"The driver is {base.driver}, and the stack asks for {wanted}."
        found.append(Finding("driver-differs-from-stack", "error", evidence, APPLY))
    versions = {
        "module": base.system.loaded_driver,
        "library": base.files.library,
        "nvidia-smi": base.smi.driver,
    }
    return ladder.judge(
        "driver", "", found, ", ".join(f"{part} {each}" for part, each in versions.items() if each)
    )


def _capability(card: str) -> tuple[int, ...] | None:
    try:
        return identify(card, tables.load()).capability
    except UnknownCard:
        return None


def _chosen(base: Base, stack: Stack) -> Gpus:
    """A stack that names its cards leaves the others unused."""
    names = [gpu.name for gpu in base.smi.gpus] or [cards.name_of(card) for card in base.cards]
    meant = {_capability(card) for card in stack.gpus or ()}
    gpus = [Gpu(index, name) for index, name in enumerate(names)]
    named = [gpu for gpu in gpus if _capability(gpu.name) in (*meant, None)]
    return Gpus(tuple(named if meant and named else gpus))
