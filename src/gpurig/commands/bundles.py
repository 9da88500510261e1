"""Runs in which the controller fetches for its hosts: `--via-controller`, `--bundle` and `bundle`."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path

from pyinfra.api import Host

from gpurig.commands.runs import Run
from gpurig.deploys import PARTS
from gpurig.deploys.component import gather
from gpurig.engine.runner import Approval
from gpurig.engine.session import current
from gpurig.errors import InputError
from gpurig.fleet.feeding import feeding
from gpurig.operations.trees import Tree
from gpurig.report import Report
from gpurig.sources import bundle
from gpurig.sources.supply import Supply


def fed(run: Run, file: Path | None) -> AbstractContextManager[Run]:
    return _from(bundle.read(file) if file else Supply("relay"), run)


def record(run: Run, file: Path, approve: Approval | None) -> Report:
    if file.is_dir() or not os.access(file.parent, os.W_OK):
        raise InputError(f"{file} is not a file that can be written.")
    with _from(supply := Supply("record"), run) as run:
        apply = run.deploy()

        def deploy(host: Host) -> None:
            if not current().made:
                _refuse_unless_fresh(run, host)
            apply(host)

        report = run.fleet.apply(deploy, approve, run.check_changes)
    if is_whole(report):
        bundle.write(supply, file)
    return report


def is_whole(report: Report) -> bool:
    """A reboot is all that may be left to do."""
    waiting = {
        finding.id for host in report.hosts for finding in host.findings if finding.severity == "pending"
    }
    return report.exit_status() in (0, 3) and waiting <= {"reboot-pending"}


def _refuse_unless_fresh(run: Run, host: Host) -> None:
    session = current()
    site, resources = gather(run.stacks[host], run.lock, PARTS)
    trees = [resource for resource in resources if isinstance(resource, Tree)]
    session.expect(tree.probes()[0] for tree in trees)
    there = [tree.label for tree in trees if session.observe(tree.probes()[0]).ours]
    there += [
        f"CUDA {each.version}" for each in site.target.toolkits if each.origin == "existing" and not each.path
    ]
    there += [f"driver {site.machine.driver}"] * bool(site.target.driver and site.machine.driver)
    if there:
        raise InputError(
            f"This host has {there[0]} already, so the bundle would lack it. "
            "Use a fresh machine, or run `gpurig remove` on this one first."
        )


@contextmanager
def _from(supply: Supply, run: Run) -> Iterator[Run]:
    with feeding(supply) as preparation:
        policy = replace(run.fleet.policy, preparations=(preparation,))
        yield replace(run, fleet=replace(run.fleet, policy=policy))
