"""A stack and a machine as the catalog sees them, with one driver assumed."""

from dataclasses import dataclass
from functools import cached_property

from gpurig.catalog.gpus import Card, UnknownCard, identify
from gpurig.catalog.rows import System
from gpurig.catalog.tables import Catalog
from gpurig.errors import InputError
from gpurig.resolve.machine import InstalledToolkit, Machine
from gpurig.stack.model import Stack
from gpurig.versions import numbers, within


@dataclass(frozen=True)
class Site:
    stack: Stack
    machine: Machine
    catalog: Catalog
    driver: str | None = None  # None: nothing is known that limits CUDA
    driver_fact: str = ""

    @property
    def gpus(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.machine.gpus if self.stack.gpus is None else self.stack.gpus))

    @property
    def cards(self) -> list[Card]:
        return [card for card in self._identified if isinstance(card, Card)]

    @property
    def unknown_cards(self) -> list[str]:
        """Why each of the remaining cards could not be identified."""
        return [card for card in self._identified if isinstance(card, str)]

    def need_cards(self, to_choose: str) -> None:
        if self.unknown_cards:
            problems = "\n".join(self.unknown_cards)
            raise InputError(f"gpurig must know every card to choose {to_choose}.\n{problems}")

    @property
    def is_mac(self) -> bool:
        return self.machine.os == "macos"

    @cached_property
    def platform(self) -> str:
        arch = {"arm64": "aarch64", "amd64": "x86_64"}.get(self.machine.arch, self.machine.arch)
        return f"{'macos' if self.is_mac else 'linux'}-{arch}"

    @property
    def os_name(self) -> str:
        return f"{self.machine.os} {self.machine.os_version}".strip()

    def runs(self, os: str, os_version: str) -> bool:
        return os == self.machine.os and within(self.machine.os_version, os_version)

    @cached_property
    def system(self) -> System | None:
        return next((row for row in self.catalog.rows(System) if self.runs(row.os, row.os_version)), None)

    @property
    def glibc(self) -> str | None:
        return self.machine.glibc or (self.system.glibc if self.system else None)

    def has_glibc(self, needed: str) -> bool:
        return not self.glibc or numbers(self.glibc) >= numbers(needed)

    def installed(self, version: str) -> InstalledToolkit | None:
        return next((toolkit for toolkit in self.machine.toolkits if toolkit.version == version), None)

    @cached_property
    def _identified(self) -> list[Card | str]:
        found: list[Card | str] = []
        for given in self.gpus:
            try:
                found.append(identify(given, self.catalog))
            except UnknownCard as error:
                found.append(str(error))
        return found
