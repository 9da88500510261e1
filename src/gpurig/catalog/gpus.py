"""Finds a card by its PCI id, by its name as people type it, or by its compute capability."""

import difflib
import re
from dataclasses import dataclass
from functools import cache, cached_property

from gpurig.catalog.rows import Architecture, Gpu
from gpurig.catalog.tables import Catalog
from gpurig.errors import InputError
from gpurig.versions import numbers

_PCI_ID = re.compile(r"(?:0x)?([0-9a-f]{4}):(?:0x)?([0-9a-f]{4})")
_CAPABILITY = re.compile(r"(\d{1,2})\.(\d)|sm_?(\d{1,2})(\d)")
_WORD = re.compile(r"[a-z0-9]+")
_FILLER = frozenset({"nvidia", "corporation", "geforce", "gpu", "generation"})
# Memory size and form factor, which people and nvidia-smi add in any order.
_TRIM = re.compile(
    r"\b(\d+ ?gb?|pcie|sxm\d?|hbm\w*|nvl|with|max-?q|design|laptop|mobile|oem|oc|founders|edition)\b"
)


class UnknownCard(InputError):
    """The catalog cannot tell what this card is."""


@dataclass(frozen=True)
class Card:
    given: str  # as the host or the user named it
    name: str
    architecture: Architecture

    @cached_property
    def capability(self) -> tuple[int, ...]:
        return numbers(self.architecture.capability)

    def __str__(self) -> str:
        return f"{self.name} ({self.architecture.name}, capability {self.architecture.capability})"


@cache
def identify(given: str, catalog: Catalog) -> Card:
    text = given.strip().lower()
    if found := _CAPABILITY.fullmatch(text):
        name, capability = "a card", ".".join(filter(None, found.groups()))
    else:
        name, row = _by_id(found, catalog) if (found := _PCI_ID.fullmatch(text)) else _by_name(given, catalog)
        capability = row.capability
    for architecture in catalog.rows(Architecture):
        if architecture.capability == capability:
            return Card(given, name, architecture)
    raise UnknownCard(
        f"Compute capability {capability} is not in the catalog. {catalog.how_to_add(Architecture)}"
    )


def _by_id(found: re.Match[str], catalog: Catalog) -> tuple[str, Gpu]:
    pci_id = ":".join(found.groups())
    for row in catalog.rows(Gpu):
        if row.pci_id == pci_id:
            return row.name.partition(" | ")[0], row
    raise UnknownCard(f"The card {pci_id} is not in the catalog. {catalog.how_to_add(Gpu)}")


def _by_name(given: str, catalog: Catalog) -> tuple[str, Gpu]:
    text = given.lower()
    if bracket := re.search(r"\[([^]:]+)\]", text):  # as lspci prints it: GP102 [GeForce GTX 1080 Ti]
        text = bracket[1]
    matches = _matches(text, catalog) or _matches(_TRIM.sub(" ", text), catalog)
    if not matches:
        names = {"".join(words): name for words, name, _ in _names(catalog)}
        near = [names[key] for key in difflib.get_close_matches("".join(_words(text)), names, cutoff=0.7)]
        hint = f" Similar names: {', '.join(near)}." if near else ""
        raise UnknownCard(f"The card {given!r} is not in the catalog.{hint} {catalog.how_to_add(Gpu)}")
    kinds = {row.capability: (name, row) for name, row in reversed(matches)}
    if len(kinds) > 1:
        listed = "; ".join(
            f"{name} ({row.pci_id or 'no id'}, capability {row.capability})" for name, row in kinds.values()
        )
        raise UnknownCard(f"{given!r} can mean different cards: {listed}. Give the full name or the PCI id.")
    name, row = matches[0]
    # "A100" is not the first model that happens to hold it.
    return name if len({"".join(_words(name)) for name, _ in matches}) == 1 else " ".join(given.split()), row


def _matches(text: str, catalog: Catalog) -> list[tuple[str, Gpu]]:
    """Cards of exactly that name, or else those whose name holds it as a run of whole words."""
    wanted = "".join(_words(text))
    near = [entry for entry in _names(catalog) if wanted and wanted in "".join(entry[0])]
    near.sort(key=lambda entry: len(entry[0]))
    if exact := [(name, row) for words, name, row in near if "".join(words) == wanted]:
        # A user's row without a PCI id replaces nothing, so it settles the name here.
        return [match for match in exact if not match[1].pci_id] or exact
    return [
        (name, row)
        for words, name, row in near
        if any("".join(words[i:j]) == wanted for j in range(len(words) + 1) for i in range(j))
    ]


@cache
def _names(catalog: Catalog) -> list[tuple[list[str], str, Gpu]]:
    return [(_words(name), name, row) for row in catalog.rows(Gpu) for name in row.name.split(" | ")]


def _words(text: str) -> list[str]:
    return [word for word in _WORD.findall(text.lower()) if word not in _FILLER]
