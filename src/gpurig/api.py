"""gpurig from Python. Import this before anything that opens sockets or starts threads: it patches gevent in.

from gpurig import api

report = api.apply("inventory.py", "stack.toml")
"""

import gpurig.engine.patch  # noqa: F401

# isort: split
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from pyinfra.api import Host

from gpurig.commands.checks import adopt as adopt
from gpurig.commands.checks import doctor as doctor
from gpurig.commands.checks import verify as verify
from gpurig.commands.jobs import cancel as cancel
from gpurig.commands.jobs import logs as logs
from gpurig.commands.options import Options
from gpurig.commands.runs import Run, prepare
from gpurig.engine.runner import Approval
from gpurig.lock import model as lock_file
from gpurig.report import Report
lazy from gpurig.commands import bundles
lazy from gpurig.commands.history import gc as gc
lazy from gpurig.commands.history import history as history
lazy from gpurig.commands.history import remove as remove
lazy from gpurig.commands.history import rollback as rollback
lazy from gpurig.deploys.locking import entry_of


def plan(
    hosts: str | Path,
    stack: str | Path,
    bundle: str | Path | None = None,
    *,
    check: bool = False,
    **options: Unpack[Options],
) -> Report:
    """What `apply` would change. Raises `InputError` for bad input; a host's failure is in the report."""
    with _fed(prepare(hosts, stack, options), bundle, False) as run:
        return replace(run.fleet.plan(run.deploy()), check=check)


def apply(
    hosts: str | Path,
    stack: str | Path,
    approve: Approval | None = None,
    bundle: str | Path | None = None,
    via_controller: bool = False,
    **options: Unpack[Options],
) -> Report:
    """Converges the hosts. `approve` sees the plan and raises to stop; without it, licences are accepted."""
    with _fed(prepare(hosts, stack, options), bundle, via_controller) as run:
        return run.fleet.apply(run.deploy(), approve, run.check_changes)


def bundle(
    hosts: str | Path,
    stack: str | Path,
    file: str | Path,
    approve: Approval | None = None,
    **options: Unpack[Options],
) -> Report:
    """Applies the stack to fresh hosts, and writes all that they download to the file, unless one fails."""
    return bundles.record(prepare(hosts, stack, options), Path(file), approve)


def _fed(run: Run, bundle: str | Path | None, via_controller: bool) -> AbstractContextManager[Run]:
    if not bundle and not via_controller:
        return nullcontext(run)
    return bundles.fed(run, Path(bundle) if bundle else None)


def lock(hosts: str | Path, stack: str | Path, **options: Unpack[Options]) -> tuple[Report, Path]:
    """Writes the stack's lock file, unless a host fails. Changes no host."""
    run = prepare(hosts, stack, options)
    before, entries = lock_file.read(run.lock_path) or lock_file.Lock(), {}

    def look(host: Host) -> None:
        entries[host] = entry_of(run.stacks[host])

    report = run.fleet.plan(look)
    if report.exit_status() == 0:
        lock_file.write(before.updated([entries[host] for host in run.fleet.hosts]), run.lock_path)
    return report, run.lock_path
