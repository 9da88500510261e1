"""Builds the shell text that hosts run. This is the one place where values are quoted.

Shell longer than a line lives in the `.sh` files beside the modules that use it. They only define
functions; a host's shell loads them once, and everything after that is a call.
"""

import re
import shlex
from collections.abc import Sequence
from functools import cache
from pathlib import Path

_PACKAGE = Path(__file__).parent


def call(function: str, *arguments: str | int) -> str:
    """One shell command whose arguments stay text."""
    return shlex.join([function, *map(str, arguments)])


def lines(*commands: str) -> str:
    return "\n".join(command for command in commands if command)


def in_lanes(commands: Sequence[str], lanes: int = 4) -> str:
    """Runs the commands a few at a time. Put the longest first."""
    if len(commands) == 1:
        return f"({commands[0]})"
    return call("together", *(lines(*commands[lane::lanes]) for lane in range(min(lanes, len(commands)))))


@cache
def library(*folders: str) -> str:
    """The shell functions of these subpackages, without their comments and indentation."""
    files = [*sorted((_PACKAGE / folder).glob("*.sh")) for folder in folders]
    text = "".join(file.read_text(encoding="utf-8") for file in files)
    return re.sub(r"(?m)^[ \t]*(#.*\n|\n)?", "", text)
