"""The lock file, format 1. It names files by hash, never by address, so it holds no credentials."""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError

from gpurig.errors import InputError
from gpurig.onhost.urls import replace_urls
from gpurig.resolve.machine import InstalledEnv, InstalledToolkit, Machine
from gpurig.sources.controller import staged
from gpurig.sources.pins import Pins
from gpurig.stack.model import Stack
from gpurig.stack.tables import Table
from gpurig.stack.values import DriverVersion, Line, Sha256, Version

_MAX_BYTES = 64 << 20


class LockedDriver(Table):
    version: DriverVersion
    modules: Literal["open", "proprietary"]


class LockedToolkit(Table):
    version: Version
    release: Version
    cudnn: Version | None


class LockedEnv(Table):
    python: Line
    packages: dict[str, str]


class Entry(Table):
    """One stack on one kind of machine."""

    hosts: tuple[str, ...]
    stack: Sha256
    os: str
    arch: str
    gpus: tuple[str, ...]
    driver: LockedDriver | None
    toolkits: tuple[LockedToolkit, ...]
    envs: dict[str, LockedEnv]
    pins: dict[str, Pins]  # by path under the prefix

    def as_installed(self, machine: Machine) -> Machine:
        """The machine as if it had the locked versions, which "auto" then keeps."""
        foreign = [toolkit for toolkit in machine.toolkits if not toolkit.managed]
        locked = [
            InstalledToolkit(toolkit.version, toolkit.release, toolkit.cudnn, managed=True)
            for toolkit in self.toolkits
        ]
        by_version = {toolkit.version: toolkit for toolkit in (*locked, *foreign)}
        envs = {name: InstalledEnv(env.python, env.packages) for name, env in self.envs.items()}
        machine = replace(machine, toolkits=tuple(by_version.values()), envs=envs)
        if self.driver and not machine.driver and self.os == system_of(machine):
            return replace(machine, driver=self.driver.version, driver_modules=self.driver.modules)
        return machine


class Lock(Table):
    format: Literal[1] = 1
    machines: tuple[Entry, ...] = ()
    name: str = Field(default="the lock", exclude=True)

    def entry_for(self, host: str, stack: Stack, machine: Machine) -> Entry:
        of_stack = [entry for entry in self.machines if entry.stack == digest(stack)]
        fitting = [e for e in of_stack if (e.arch, e.gpus) == (machine.arch, cards_of(stack, machine))]
        if not fitting:
            cause = "covers no machine with this one's cards" if of_stack else "was made for another stack"
            raise InputError(f"{self.name} {cause}. Run `gpurig lock` again, or delete the file.")
        return max(fitting, key=lambda entry: (host in entry.hosts, entry.os == system_of(machine)))

    def updated(self, entries: Sequence[Entry]) -> Lock:
        """Hosts that were not locked anew keep their entries, and hosts that agree share one."""
        anew = {*entry.hosts for entry in entries}
        merged: dict[str, Entry] = {}
        for entry in (*(_without(old, anew) for old in self.machines), *entries):
            twin = merged.get(key := entry.model_dump_json(exclude={"hosts"}))
            merged[key] = entry.model_copy(update={"hosts": (*(twin.hosts if twin else ()), *entry.hosts)})
        return Lock(machines=tuple(entry for entry in merged.values() if entry.hosts))


def _without(entry: Entry, hosts: set[str]) -> Entry:
    return entry.model_copy(update={"hosts": tuple(host for host in entry.hosts if host not in hosts)})


def system_of(machine: Machine) -> str:
    return f"{machine.os}:{machine.os_version}"


def cards_of(stack: Stack, machine: Machine) -> tuple[str, ...]:
    return tuple(sorted(set(machine.gpus if stack.gpus is None else stack.gpus)))


def digest(stack: Stack) -> str:
    """Stands for the versions that a stack asks for. Where things go, and come from, may change freely."""
    versions = stack.model_dump(
        mode="json", include={"driver", "cuda", "bazel", "env"}, exclude_defaults=True
    )
    for key in ("source", "display", "persistence", "fabric_manager", "container_toolkit"):
        versions.get("driver", {}).pop(key, None)
    versions.get("bazel", {}).pop("path", None)
    for toolkit in versions.get("cuda", ()):
        for key in ("samples", "compiler"):
            toolkit.pop(key, None)
    for env in versions.get("env", {}).values():
        for key in ("requirements", "path", "keras", "theano", "system_packages"):
            env.pop(key, None)
    text = json.dumps(_remove_userinfo(versions), sort_keys=True)
    return hashlib.sha256(re.sub(r'"archive": "(?:[^"\\]|\\.)*"', "", text).encode()).hexdigest()


def _remove_userinfo(value: object) -> object:
    if isinstance(value, dict):
        return {key: _remove_userinfo(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_remove_userinfo(item) for item in value]
    if isinstance(value, str):
        return replace_urls(value, lambda url: replace(url, userinfo=None).text)
    return value


def read(path: Path) -> Lock | None:
    if not path.exists():
        return None
    try:
        with path.open("rb") as file:
            content = json.loads(file.read(_MAX_BYTES))
        if (written := content["format"]) != 1:
            raise InputError(f"{path} has format {written}, which takes a newer gpurig.")
        return Lock.model_validate(content | {"name": str(path)})
    except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
        cause = ".".join(map(str, error.errors()[0]["loc"])) if isinstance(error, ValidationError) else error
        raise InputError(f"{path} is damaged ({cause}). Restore it, or delete it and lock again.") from None


def write(lock: Lock, path: Path) -> None:
    try:
        with staged(path) as file:
            file.write(f"{lock.model_dump_json(indent=1)}\n".encode())
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}.") from None
