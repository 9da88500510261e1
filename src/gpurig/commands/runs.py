"""What every command that takes hosts does first: read and check all input, before any host is touched."""

from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from pathlib import Path

import gevent
from pyinfra.api import Host

from gpurig.commands.options import Options as Options
from gpurig.commands.options import validate_options
from gpurig.engine import inventory
from gpurig.engine.prompts import Prompts
from gpurig.engine.rollout import Rollout
from gpurig.engine.runner import Deploy, Fleet
from gpurig.engine.session import Policy, PyinfraLog, current
from gpurig.errors import InputError
from gpurig.facts.system import SystemProbe
from gpurig.lock import model as lock_file
from gpurig.stack import loader
from gpurig.stack.model import Stack
lazy from gpurig.checks import afterwards, verify


@dataclass(frozen=True)
class Run:
    fleet: Fleet
    stacks: dict[Host, Stack]
    lock_path: Path
    _cards: dict[Host, int] = field(default_factory=dict)  # before any change

    @cached_property
    def lock(self) -> lock_file.Lock | None:
        return lock_file.read(self.lock_path)

    def check_changes(self, host: Host) -> None:
        """A rollout goes on only from hosts that compute. Otherwise the cheap checks do."""
        session, stack = current(), self.stacks[host]
        if self.fleet.rollout and all(finding.severity != "pending" for finding in session.findings):
            verify.verify_host(session, stack, self.lock, self._cards[host])
        else:
            afterwards.check_changes(session, stack, self.lock)

    def deploy(self) -> Deploy:
        lock = self.lock
        # Loaded while the first handshakes wait for the network.
        deploys = gevent.spawn_later(0.03, import_module, "gpurig.deploys")

        def everything(host: Host) -> None:
            deploys.get().everything(self.stacks[host], lock)
            if self.fleet.rollout and host not in self._cards:
                self._cards[host] = len(current().observe(SystemProbe()).gpus)

        return everything


def fleet_of(hosts: str | Path, options: Options) -> Fleet:
    options = validate_options(options)
    everyone = inventory.load(str(hosts), str(options.get("ssh_config") or "") or None)
    chosen = inventory.select(everyone, tuple(options.get("limit") or ()))
    listener = options.get("listener") or PyinfraLog()
    policy = Policy(options.get("reboot", False), options.get("wait", 0), options.get("scheduler", "auto"))
    batch, canary = options.get("batch"), options.get("canary")
    rolling = batch is not None or canary is not None
    rollout = (
        Rollout(1 if canary is None else canary, "100%" if batch is None else str(batch)) if rolling else None
    )
    return Fleet(everyone, chosen, Prompts(listener.paused), listener, policy, rollout)


def prepare(hosts: str | Path, stack: str | Path, options: Options) -> Run:
    options = validate_options(options)
    if str(hosts).endswith(".toml") and not str(stack).endswith(".toml"):
        raise InputError(f"The hosts come first, and then the stack: {stack} {hosts}")
    file, fleet = loader.read(stack), fleet_of(hosts, options)
    assumed = [{"gpus": [*gpus]}] if (gpus := options.get("gpu")) else []
    stacks = {
        host: file.overridden(*inventory.stack_layers(host), *assumed, by=host.name) for host in fleet.hosts
    }
    return Run(fleet, stacks, file.lock_path)
