"""Dotted version numbers, as NVIDIA, Bazel and kernels write them."""

import re


def numbers(version: str) -> tuple[int, ...]:
    """A sort key: "12.10" comes after "12.9"."""
    return tuple(int(part) for part in re.findall(r"[0-9]+", version))


def within(version: str, wanted: str) -> bool:
    """Whether `version` is `wanted` or a more exact form of it: 9.10.2.21 is within 9.10, not 9.1."""
    start = numbers(wanted)
    return numbers(version)[: len(start)] == start


def shorten(version: str, parts: int) -> str:
    return ".".join(version.split(".")[:parts])
