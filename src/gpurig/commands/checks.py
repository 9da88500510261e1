"""`verify`, `doctor` and `adopt` from Python. Import them from `gpurig.api`, which patches gevent in."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from pyinfra.api import Host

from gpurig.commands.options import Options, parse_string_list
from gpurig.commands.runs import fleet_of, prepare
from gpurig.engine.session import current
from gpurig.errors import InputError
from gpurig.lock import model as lock_file
from gpurig.report import Component, Report
lazy from gpurig.checks import doctor as diagnosis
lazy from gpurig.checks.adopt import stack_of
lazy from gpurig.checks.picture import picture_of
lazy from gpurig.checks.rungs.ladder import Ladder
lazy from gpurig.checks.verify import climb
lazy from gpurig.facts.system import ServiceProbe


def verify(
    hosts: str | Path, stack: str | Path, min_gpus: int | None = None, **options: Unpack[Options]
) -> Report:
    """Climbs the stack on each host. `min_gpus` is how many cards each ought to have, whatever it says."""
    run = prepare(hosts, stack, options)
    lock = lock_file.read(run.lock_path)
    ladders: dict[str, Ladder] = {}

    def look(host: Host) -> None:
        ladders[host.name] = Ladder(current())
        climb(ladders[host.name], run.stacks[host], lock, min_gpus)

    reports = []
    for host in run.fleet.plan(look).hosts:
        checks, timings = (ladder.checks, ladder.timings) if (ladder := ladders.get(host.name)) else ([], [])
        reports.append(replace(host, checks=tuple(checks), timings=tuple(timings)))
    return Report(tuple(reports))


def doctor(hosts: str | Path, look_in: str | Sequence[str] = (), **options: Unpack[Options]) -> Report:
    """What each host has, and what is wrong with it. `look_in` names further folders to search."""
    folders = _folders(look_in)
    found: dict[str, tuple[Component, ...]] = {}

    def look(host: Host) -> None:
        picture = picture_of(current(), folders)
        found[host.name] = diagnosis.components(picture)
        current().findings.extend(diagnosis.findings(picture))

    report = fleet_of(hosts, options).plan(look)
    return Report(tuple(replace(host, components=found.get(host.name, ())) for host in report.hosts))


def adopt(
    host: str | Path, look_in: str | Sequence[str] = (), **options: Unpack[Options]
) -> tuple[Report, str | None]:
    """The text of a stack file that describes one host, unless that could not be read."""
    folders, fleet = _folders(look_in), fleet_of(host, options)
    if len(fleet.hosts) != 1:
        raise InputError(f"adopt describes one host, and {host} has {len(fleet.hosts)}. Choose with --limit.")
    texts = []

    def look(only: Host) -> None:
        picture, daemon = (
            picture_of(current(), folders),
            current().observe(ServiceProbe("nvidia-persistenced")),
        )
        texts.append(stack_of(picture, only.name, persistence=bool(daemon and daemon.enabled)))

    return fleet.plan(look), next(iter(texts), None)


def _folders(look_in: str | Sequence[str]) -> list[str]:
    given = parse_string_list("look_in", look_in)
    if wrong := [
        folder for folder in given if not folder.startswith(("/", "~/")) or not folder.isprintable()
    ]:
        raise InputError(f"--look-in {wrong[0]!r}: expected a folder on the host that starts with / or ~/.")
    return [folder.rstrip("/") or "/" for folder in given]
