"""`history`, `rollback`, `remove` and `gc`, from Python."""

import secrets
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from pyinfra.api import Host

from gpurig.commands.runs import Options, fleet_of, prepare
from gpurig.deploys import PARTS
from gpurig.deploys.component import gather
from gpurig.deploys.recording import JobBarrier
from gpurig.deploys.run_state import redact_record
from gpurig.engine.runner import Approval
from gpurig.engine.session import current
from gpurig.engine.steps import converge
from gpurig.facts.history import Entry
from gpurig.fleet.courtesy import Courtesy
from gpurig.history.garbage import Garbage
from gpurig.history.removal import RemovalPlanner
from gpurig.history.rollback import RollbackPlanner
from gpurig.history.scope import read_history, resolve_scope
from gpurig.report import Report


def history(hosts: str | Path, **options: Unpack[Options]) -> tuple[Report, dict[str, list[Entry]]]:
    """Each host's runs, oldest first."""
    entries: dict[str, list[Entry]] = {}

    def read_entries(host: Host) -> None:
        stored = read_history(current())
        entries[host.name] = [replace(entry, record=redact_record(entry.record)) for entry in stored]

    return fleet_of(hosts, options).plan(read_entries), entries


def rollback(
    hosts: str | Path, approve: Approval | None = None, prefix: str | None = None, **options: Unpack[Options]
) -> Report:
    """Returns each host to the stack before its latest."""
    invocation = secrets.token_hex(8)
    return _reverse_runs(hosts, approve, options, lambda: RollbackPlanner(prefix, invocation))


def remove(
    hosts: str | Path, approve: Approval | None = None, prefix: str | None = None, **options: Unpack[Options]
) -> Report:
    """Takes out all that gpurig installed, and puts back what that replaced."""
    return _reverse_runs(hosts, approve, options, lambda: RemovalPlanner(prefix))


def gc(
    hosts: str | Path,
    stack: str | Path | None = None,
    approve: Approval | None = None,
    prefix: str | None = None,
    **options: Unpack[Options],
) -> Report:
    """Frees old versions and caches. With a stack, also the trees of gpurig's that it does not have."""
    run = prepare(hosts, stack, options) if stack else None

    def deploy(host: Host) -> None:
        site, resources = gather(run.stacks[host], run.lock, PARTS) if run else (None, [])
        scope = resolve_scope(current(), site.prefix if site else prefix)
        converge(resources=[JobBarrier(), Garbage(scope, site, resources), Courtesy()], name="Free")

    return (run.fleet if run else fleet_of(hosts, options)).apply(deploy, approve)


def _reverse_runs(
    hosts: str | Path,
    approve: Approval | None,
    options: Options,
    create_planner: Callable[[], RollbackPlanner | RemovalPlanner],
) -> Report:
    planners: dict[Host, RollbackPlanner | RemovalPlanner] = {}

    def deploy(host: Host) -> None:
        planner = planners.setdefault(host, create_planner())
        converge(resources=planner.create_resources(current()), name="Take back")

    return fleet_of(hosts, options).apply(deploy, approve)
