"""What the controller asks of the environment builder, and what both installers share."""

import re
import subprocess
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from .pins import restore_urls


class Failed(Exception):
    pass


@dataclass(frozen=True)
class Request:
    python: str  # "3.12"
    base: str | None  # the interpreter to make a virtualenv of; None: the stage is a conda environment
    requirements: list[str]
    constraints: list[str]
    hashed: list[str]  # those of the requirements that the user gave hashes for, with them
    wheel_folders: list[str]
    locked: list[str] | None  # exact lines with hashes, which replace requirements and constraints
    as_of: str | None
    torch_backend: str | None
    index: str | None
    torch_index: str | None
    basis: str  # while this is unchanged, the versions that are installed are preferred

    @property
    def wheels(self) -> list[str]:
        return [str(wheel) for folder in self.wheel_folders for wheel in Path(folder).glob("*.whl")]

    def pins_file(self, pins: Iterable[str]) -> str:
        return listed("pins.txt", (line for pin in pins for line in restore_urls(pin, self.requirements)))

    def preferring_installed(self, final: Path, attempt: Callable[[list[str]], list[str]]) -> list[str]:
        """Adding one package, or repairing one, must not upgrade the others."""
        state = final / ".gpurig/environment"
        before = state.read_text().splitlines() if state.is_file() else []
        if f"basis {self.basis}" in before:
            kept = [line.split()[1] for line in before if re.match(r"pin \S+==", line)]
            try:
                return attempt([*self.constraints, *kept])
            except Failed:
                print("The installed versions no longer fit, so they are chosen afresh.", flush=True)
        return attempt(self.constraints)


def listed(name: str, lines: Iterable[str]) -> str:
    """Writes a file in the current folder. It is private, since an address may hold a password."""
    Path(name).touch(mode=0o600)
    Path(name).write_text("".join(f"{line}\n" for line in lines))
    return name


def run(*command: str, capture: bool = False) -> str:
    output = subprocess.PIPE if capture else None
    result = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=output, text=True)
    if result.returncode:
        raise Failed("the packages could not be installed; the installer's reason follows.")
    return result.stdout or ""
