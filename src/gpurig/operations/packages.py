"""System packages, by name or by the commands that they bring."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from gpurig.engine.session import Session
from gpurig.engine.steps import Resource, Step
from gpurig.facts.probe import Probe
from gpurig.facts.system import MissingTools
from gpurig.operations.jobs import Job
from gpurig.platforms.base import Platform
from gpurig.report import Change, Finding


@dataclass(frozen=True)
class Packages(Resource):
    names: tuple[str, ...]
    platform: Platform

    def probes(self) -> list[Probe[Any]]:
        return [self.platform.packages_probe()]

    def steps(self, session: Session) -> Iterator[Step]:
        installed = session.observe(self.platform.packages_probe())
        if missing := [name for name in self.names if name not in installed]:
            change = Change(f"packages {' '.join(missing)}", "install", "the stack lists them")
            yield Job(change, self.platform.install(missing), "root", reloads_systemd=True)


@dataclass(frozen=True)
class Needs(Resource):
    """Commands that a component needs in use, though not to be installed itself."""

    commands: tuple[str, ...]

    def tools(self) -> tuple[str, ...]:
        return self.commands

    def steps(self, session: Session) -> list[Step]:
        return []


@dataclass(frozen=True)
class Tools(Resource):
    """Commands that the stack needs. Where they cannot be installed, their lack is reported."""

    commands: tuple[str, ...]
    platform: Platform
    may_install: bool

    def probes(self) -> list[MissingTools]:
        return [MissingTools(self.commands)]

    def steps(self, session: Session) -> Iterator[Step]:
        missing = session.observe(self.probes()[0])
        if missing and self.may_install and self.platform.manager:
            names = sorted({*self.platform.packages_for(command) for command in missing})
            change = Change(f"packages {' '.join(names)}", "install", f"the host lacks {', '.join(missing)}")
            yield Job(change, self.platform.install(names), "root", reloads_systemd=True)
        # Without curl, the controller sends the files.
        elif lacking := [command for command in missing if command != "curl"]:
            evidence = f"The host lacks {', '.join(lacking)}, which the stack needs."
            session.note(Finding("missing-command", "warning", evidence, "Have an administrator install it."))
