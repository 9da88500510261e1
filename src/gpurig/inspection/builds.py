"""Bazel, and the checkouts of TensorFlow that it would be asked to build."""

import re
from dataclasses import dataclass

from gpurig.facts.probe import Probe, fields


def bazel_version(output: str) -> str | None:
    found = re.search(r"(?m)^(?:bazel|Build label:) (\d+\.\d+\.\d+)", output)
    return found[1] if found else None


@dataclass(frozen=True)
class BazelProbe(Probe[str | None]):
    """Its version. Releases before 1.0 tell it only after unpacking themselves, which would be a write."""

    file: str

    function = "probe_bazel"

    def read(self, output: str) -> str | None:
        return bazel_version(output) or bazel_version(re.sub(r".*/gpurig/bazel-", "bazel ", self.file))


@dataclass(frozen=True)
class Checkout:
    path: str
    series: str  # "1.5"; empty if it does not say
    bazel: str  # of its .bazelversion


@dataclass(frozen=True)
class Builds:
    checkouts: tuple[Checkout, ...]
    jobs_limited: bool  # by a bazelrc


@dataclass(frozen=True)
class BuildsProbe(Probe[Builds]):
    folders: tuple[str, ...]

    about = "the source checkouts"
    function = "probe_checkouts"

    def read(self, output: str) -> Builds:
        blocks = map(fields, re.split(r"(?m)^(?=checkout )", output)[1:])
        checkouts = tuple(
            Checkout(
                found["checkout"],
                ".".join(found.get(f"TF_{part}_VERSION", "") for part in ("MAJOR", "MINOR")).strip("."),
                found.get("bazel", "").strip(),
            )
            for found in blocks
        )
        return Builds(checkouts, "limited" in fields(output))
