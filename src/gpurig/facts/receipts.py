"""What gpurig installed under a folder, compared with what is there now."""

from dataclasses import dataclass

from gpurig.errors import HostError
from gpurig.facts.probe import Probe, fields, records
from gpurig.sources.pins import PinnedFile, Pins

FORMAT = "1"
TREE = ".gpurig"


@dataclass(frozen=True)
class Receipt:
    present: bool  # anything at all is at the root
    ours: bool
    key: str | None  # a hash of the inputs; None if the receipt is gone or cut short
    label: str
    drift: str  # in words; empty if every entry is as it was
    interrupted: bool = False  # a switch to another version has begun and not ended


@dataclass(frozen=True)
class _OfTree[T](Probe[T]):
    root: str
    folder: str = TREE


class ReceiptProbe(_OfTree[Receipt]):
    function = "probe_receipt"
    walks = True

    def read(self, output: str) -> Receipt:
        one, many = fields(output), records(output)
        if (written := one.get("gpurig-receipt", FORMAT)) != FORMAT and written.isdigit():
            raise HostError(
                f"{self.root} was installed by a newer gpurig (receipt format {written}). Upgrade."
            )
        examples = [f"{path[2:]} is {how}" for how in ("missing", "altered") for path in many.get(how, ())]
        more = int(one.get("drifted", 0)) - len(examples)
        return Receipt(
            present="present" in one,
            ours="ours" in one,
            key=one.get("key") if "cut" not in one and written == FORMAT else None,
            label=one.get("label", ""),
            drift=", ".join(examples) + (f", and {more} more" if more else ""),
            interrupted="interrupted" in one,
        )


class PinsProbe(_OfTree[Pins]):
    """The files and the pip packages that a folder was made of."""

    function = "probe_pins"

    def read(self, output: str) -> Pins:
        found = records(output)
        files = (line.split(" ", 2) for line in found.get("file", ()))
        return Pins(
            files=tuple(PinnedFile(name=name, sha256=sha256, size=int(size)) for sha256, size, name in files),
            requirements=tuple(found.get("pin", ())),
        )
