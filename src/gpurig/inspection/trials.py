"""Programs that `verify` runs on a host. They leave nothing behind, but are not only looks."""

import json
import re
from dataclasses import dataclass
from typing import Any

from gpurig.facts.probe import Probe, fields
from gpurig.inspection.limit import Ran, ran
from gpurig.inspection.startup import Variables, inherited


@dataclass(frozen=True)
class Compiled(Probe[list[Ran]]):
    """The compiler's outcome, then the program's on each GPU."""

    file: str
    source: str
    libraries: str
    gpus: str  # their indexes, between spaces
    seconds: int  # for each run
    compiler: tuple[str, ...]  # a command that makes ./program

    about = "the outcome of {0}"
    function = "try_compiled"

    def read(self, output: str) -> list[Ran]:
        return [ran(part) for part in output.split("\1")]


@dataclass(frozen=True)
class Numerics(Probe[tuple[Ran, list[dict[str, Any]]]]):
    """How the program ended, and the results that it gave until then."""

    source: str
    command: tuple[str, ...]  # variables, then a command that runs numerics.py

    about = "the outcome of the numeric checks"
    function = "try_python"

    def read(self, output: str) -> tuple[Ran, list[dict[str, Any]]]:
        result = re.compile(r"(?m)^gpurig-result (\{.*\})$")
        return ran(result.sub("", output)), [json.loads(line) for line in result.findall(output)]


@dataclass(frozen=True)
class LoginShell:
    shell: str
    variables: Variables  # empty if the shell did not get as far as a command

    @property
    def lets_in(self) -> bool:
        return not self.shell.endswith(("/nologin", "/false"))


@dataclass(frozen=True)
class LoginProbe(Probe[LoginShell]):
    about = "a login shell's variables"
    function = "try_login"

    def read(self, output: str) -> LoginShell:
        return LoginShell(
            fields(output)["shell"], Variables(inherited(output), origin=f"{self.user}'s login shell")
        )
