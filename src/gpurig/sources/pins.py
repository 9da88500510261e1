"""Files and packages by their hashes, as receipts and locks name them."""

from gpurig.onhost.urls import redact_urls, strip_credentials
from gpurig.stack.tables import Table
from gpurig.stack.values import Line, Sha256


class PinnedFile(Table):
    name: Line  # for a conda package, with its folder: "linux-64/python-3.12.4-h194c7f8_0_cpython.conda"
    sha256: Sha256
    size: int


class Pins(Table):
    """What one installed folder is made of."""

    files: tuple[PinnedFile, ...] = ()
    requirements: tuple[Line, ...] = ()  # pip's lines, with hashes

    def same_as(self, other: Pins) -> bool:
        hashes = [{file.sha256 for file in pins.files} for pins in (self, other)]
        versions = [set(map(_identify_pin, pins.requirements)) for pins in (self, other)]
        return hashes[0] == hashes[1] and versions[0] == versions[1]


def _identify_pin(line: str) -> str:
    """An index can gain files for a version, and with them hashes. gpurig 0.2.0 stored URLs' paths."""
    return redact_urls(strip_credentials(line.partition(" --hash")[0]))
