"""A probe is a read-only script and the parser of what it prints."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from gpurig.script import call


@dataclass(frozen=True)
class Probe[T](ABC):
    """Calls a shell function with the probe's fields. Absent is an answer; if it cannot tell, it fails."""

    user: str | None = field(default=None, kw_only=True)  # None: anyone may look

    function: ClassVar[str]
    about: ClassVar[str] = "{0}"  # for messages; {0} is the first field
    # The function takes the fields of many probes, and each finds its own part of the answer.
    shares_call: ClassVar[bool] = False
    walks: ClassVar[bool] = False  # through a tree that may be large, so such probes run side by side

    @property
    def arguments(self) -> list[str | int]:
        values = [value for name, value in vars(self).items() if name != "user"]
        return [*(value if isinstance(value, tuple) else [value]) for value in values]

    @property
    def subject(self) -> str:
        return self.about.format(*self.arguments) + (f" as {self.user}" if self.user else "")

    @abstractmethod
    def read(self, output: str) -> T: ...


def script_of(probes: Sequence[Probe[Any]]) -> str:
    """Of one probe, or of several that share a call."""
    return call(probes[0].function, *(*probe.arguments for probe in probes))


def records(output: str) -> dict[str, list[str]]:
    """Most probes print lines of "key value". This gives the values of each key."""
    found: dict[str, list[str]] = {}
    for line in output.split("\n"):
        key, _, value = line.partition(" ")
        found.setdefault(key, []).append(value)
    return found


def fields(output: str) -> dict[str, str]:
    """The same, for keys that come once."""
    return {key: values[0] for key, values in records(output).items()}
