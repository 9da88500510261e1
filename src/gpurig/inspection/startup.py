"""The variables that a user's shell ends up with, worked out from its files without running them."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from gpurig.facts.probe import Probe, fields, records

_ASSIGNMENT = re.compile(r"""(?:export +)?(\w+)=((?:'[^']*'|"[^"]*"|[^\s'";&|()<>])*)(?=$|[\s;&])""")
_KNOWN = re.compile(r"HOME|(DY)?LD_LIBRARY_PATH|PATH|CUDA_(HOME|ROOT|PATH|VISIBLE_DEVICES)")


@dataclass(frozen=True)
class Assignment:
    file: str
    line: str


@dataclass(frozen=True)
class Variables:
    values: Mapping[str, str]
    places: Mapping[tuple[str, str], str] = field(default_factory=dict)  # (name, element) -> who added it
    origin: str = "the environment of an SSH command"  # of the rest

    def folders(self, name: str) -> list[str]:
        """The elements of a list that are known, in order."""
        elements = self.values.get(name, "").split(":")
        return list(dict.fromkeys(e.rstrip("/") for e in elements if e.startswith("/") and "$" not in e))

    def place(self, name: str, element: str) -> str:
        return self.places.get((name, element.rstrip("/")), self.origin)

    def after(self, assignments: Iterable[Assignment]) -> Variables:
        values, places = dict(self.values), dict(self.places)
        for each in assignments:
            if (found := _ASSIGNMENT.match(each.line)) and not re.search(r"`|\$\(", found[2]):
                name, value = found[1], _expanded(found[2], values)
                inherited = values[name].split(":") if values.get(name) else []
                for element in value.split(":"):
                    if element not in inherited or element in found[2].strip("\"'").split(":"):
                        places.setdefault((name, element.rstrip("/")), each.file)
                values[name] = value
        return Variables(values, places, self.origin)


def _expanded(word: str, values: Mapping[str, str]) -> str:
    """A variable that is not followed here stays as `$NAME`, which no check takes for a folder."""

    def plain(name: str) -> str:
        return values.get(name, "") if _KNOWN.fullmatch(name) else f"${name}"

    def variable(found: re.Match[str]) -> str:
        value, operator = plain(found["bare"] or found["name"]), found["operator"] or ""
        other = re.sub(
            r"\$\{(\w+)\}|\$(\w+)", lambda inner: plain(inner[1] or inner[2]), found["other"] or ""
        )
        return (other if value else "") if "+" in operator else value or other

    pattern = r"\$(?:(?P<bare>\w+)|\{(?P<name>\w+)(?:(?P<operator>:?[+-])(?P<other>(?:\$\{\w+\}|[^}])*))?\})"
    pieces = []
    for single, double, bare in re.findall(r"""'([^']*)'|"([^"]*)"|([^'"]+)""", word):
        bare = re.sub(r"(?<![^:])~(?=/|:|$)", "${HOME}", bare)
        pieces.append(single or re.sub(pattern, variable, double or bare))
    return "".join(pieces)


def inherited(output: str) -> dict[str, str]:
    return dict(line.partition("=")[::2] for line in records(output).get("has", ()))


def assignments(output: str) -> tuple[Assignment, ...]:
    """Reads what the shell function of this name printed."""
    found, file = [], ""
    for key, _, value in (line.partition(" ") for line in output.split("\n")):
        if key == "file":
            file = value
        elif key == "line":
            found.append(Assignment(file, value))
    return tuple(found)


@dataclass(frozen=True)
class Startup:
    inherited: Mapping[str, str]
    assignments: tuple[Assignment, ...]
    hides_profile: str | None  # a login file that keeps bash from reading ~/.profile


@dataclass(frozen=True)
class StartupProbe(Probe[Startup]):
    about = "the shell's start-up files"
    function = "probe_startup"

    def read(self, output: str) -> Startup:
        return Startup(inherited(output), assignments(output), fields(output).get("hides"))
