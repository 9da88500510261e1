"""What a built wheel runs on, and the record that goes wherever the wheel goes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from gpurig.errors import HostError
from gpurig.facts.probe import fields
from gpurig.script import lines
from gpurig.sources.download import Download
from gpurig.versions import numbers

RECORD = "record"
FORMAT = "1"


@dataclass(frozen=True)
class Fit:
    """Of a wheel: the cards that it has code for, and the CPU features that it uses. Of a host: its own."""

    capabilities: tuple[str, ...] = ()
    cpu: tuple[str, ...] = ()

    @classmethod
    def common(cls, hosts: Sequence[Fit]) -> Fit:
        capabilities = {*host.capabilities for host in hosts}
        cpu = set(hosts[0].cpu).intersection(*(host.cpu for host in hosts))
        return cls(tuple(sorted(capabilities, key=numbers)), tuple(sorted(cpu)))

    def fault(self, host: Fit) -> str:
        """Why a wheel of this fit would not run on the host. Empty if it would."""
        if missing := [each for each in host.capabilities if each not in self.capabilities]:
            return f"it has no code for capability {', '.join(missing)}"
        if lacking := [each for each in self.cpu if each not in host.cpu]:
            return f"it uses {', '.join(lacking)}, which this CPU lacks"
        return ""

    def __str__(self) -> str:
        cards = f"capability {', '.join(self.capabilities)}" if self.capabilities else "no GPU"
        return cards + f" and CPUs with {', '.join(self.cpu)}" * bool(self.cpu)


@dataclass(frozen=True)
class Record:
    key: str  # stands for every input but the fit
    fit: Fit
    files: tuple[Download, ...] = ()  # their locations are empty until the controller has them

    @property
    def wheels(self) -> set[str]:
        return {file.sha256 for file in self.files if file.name.endswith(".whl")}

    def __str__(self) -> str:
        return lines(
            f"gpurig-wheels {FORMAT}",
            f"key {self.key}",
            f"capabilities {' '.join(self.fit.capabilities)}",
            f"cpu {' '.join(self.fit.cpu)}",
            *(f"file {file.sha256} {file.size} {file.name}" for file in self.files),
        )


def read_record(text: str, where: str) -> Record | None:
    """It comes from a host, and its names become paths and options, so anything odd makes it no record."""
    found = fields(text)
    if (written := found.get("gpurig-wheels", "")) != FORMAT and written.isdigit():
        raise HostError(f"{where} was written by a newer gpurig (format {written}). Upgrade.")
    files = re.findall(r"(?am)^file ([0-9a-f]{64}) (\d{1,12}) (\w[\w.+!-]*)$", text)
    capabilities = re.findall(r"(?a)\d{1,2}\.\d", found.get("capabilities", ""))
    cpu = re.findall(r"(?a)\w[\w.]*", found.get("cpu", ""))
    record = Record(
        found.get("key", ""),
        Fit(tuple(capabilities), tuple(cpu)),
        tuple(Download(name, "", sha256, int(size)) for sha256, size, name in files),
    )
    sound = re.fullmatch("[0-9a-f]{64}", record.key) and str(record) == text.rstrip("\n")
    return record if sound else None
