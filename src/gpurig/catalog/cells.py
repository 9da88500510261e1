"""The kinds of cell in a catalog file. Each annotation carries the function that checks and converts it."""

import re
from collections.abc import Callable
from datetime import date
from functools import cache
from typing import Annotated

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet


def _matching(pattern: str, expected: str) -> Callable[[str], str]:
    compiled = re.compile(pattern, re.ASCII)

    def check(text: str) -> str:
        if not compiled.fullmatch(text):
            raise ValueError(f"expected {expected}")
        return text

    return check


def _words(check: Callable[[str], str]) -> Callable[[str], tuple[str, ...]]:
    return cache(lambda text: tuple(check(word) for word in text.split()))


def _flag(text: str) -> bool:
    return _matching("yes|no", "yes or no")(text.lower()) == "yes"


def _day(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise ValueError("expected a date such as 2018-06-20") from None


@cache
def _range(text: str) -> SpecifierSet:
    try:
        return SpecifierSet(text)
    except ValueError:
        raise ValueError("expected a range of versions such as ==2.14.* or >=1.5,<1.8") from None


def _requirement(text: str) -> Requirement:
    try:
        return Requirement(text)
    except ValueError:
        raise ValueError("expected a pip requirement such as numpy<2") from None


_version = _matching(r"\d{1,6}(\.\d{1,6})*", "a version such as 12.9")
_pci_id = _matching("[0-9a-f]{4}:[0-9a-f]{4}", "a PCI id such as 10de:1b06")
_sha256 = _matching("[0-9a-f]{64}", "64 hexadecimal digits")
_platform = _matching("(linux|macos)-(x86_64|aarch64)", "a platform such as linux-x86_64 or macos-aarch64")

Text = Annotated[str, _matching(r"[^\x00-\x1f\x7f]+", "one line of text")]
Flag = Annotated[bool, _flag]
Day = Annotated[date, _day]
Version = Annotated[str, _version]
Versions = Annotated[tuple[str, ...], _words(_version)]
Range = Annotated[SpecifierSet, _range]
Pin = Annotated[Requirement | None, _requirement]
Package = Annotated[str, _matching("[a-z0-9]+(-[a-z0-9]+)*", "a lower-case name such as tensorflow-gpu")]
PciId = Annotated[str, lambda text: _pci_id(text.lower())]
Sha256 = Annotated[str, lambda text: _sha256(text.lower())]
Address = Annotated[str, _matching(r"https?://[!-~]+", "an http:// or https:// address")]
Capability = Annotated[str, _matching(r"\d{1,2}\.\d", "a compute capability such as 8.6")]
Targets = Annotated[tuple[str, ...], _words(_matching(r"\d{1,2}\.\d(\+PTX)?", "a list such as 7.5 8.0+PTX"))]
Modules = Annotated[tuple[str, ...], _words(_matching("open|proprietary", "open, proprietary or both words"))]
Platform = Annotated[str, _platform]
Platforms = Annotated[tuple[str, ...], _words(_platform)]
Era = Annotated[
    str, _matching(r"shell|configure\.py|cuda-paths|hermetic", "shell, configure.py, cuda-paths or hermetic")
]
