"""Slurm, and the user's own scheduler. Each is told to drain, to list its jobs, and to resume."""

import os
import shlex
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

from gpurig.engine.session import Session
from gpurig.errors import HostError
from gpurig.facts.probe import Probe, fields
from gpurig.script import call, lines

Verb = Literal["drain", "jobs", "resume"]


@dataclass(frozen=True)
class Scheduler:
    name: str
    tell: Callable[[Verb], str]
    held_by_another: bool = False  # someone else has taken the node out, and it is theirs to resume


@dataclass(frozen=True)
class SlurmProbe(Probe[dict[str, str]]):
    about = "the state of Slurm (--scheduler none passes it over)"
    function = "probe_slurm"

    def read(self, output: str) -> dict[str, str]:
        return fields(output)


def scheduler_of(session: Session) -> Scheduler | None:
    if (command := session.policy.scheduler) not in ("auto", "none"):
        return Scheduler("the scheduler's node", partial(_tell_hook, command, session.host.name))
    # Only root can drain a node.
    if command == "none" or session.workdir_user != "root":
        return None
    session.shell.load("fleet")
    if "node" not in (slurm := session.observe(SlurmProbe(user="root"))):
        return None
    return Scheduler(f"Slurm node {slurm['node']}", partial(_tell_slurm, session, slurm), "theirs" in slurm)


def _tell_slurm(session: Session, slurm: dict[str, str], verb: Verb) -> str:
    shell = session.shell_for("root")
    shell.load("fleet")
    # Under srun, this run is itself one of the node's jobs.
    own_job = os.environ.get("SLURM_JOB_ID", "") if session.is_local else ""
    node, settings = slurm["node"], call("use_slurm", slurm["directory"], slurm["config"], slurm["libraries"])
    return shell.run(lines(settings, call(f"slurm_{verb}", node, own_job)), "root").or_fail(
        f"ask Slurm to {verb.replace('jobs', 'list the jobs of')} {node}"
    )


def _tell_hook(command: str, host: str, verb: Verb) -> str:
    try:
        hook = subprocess.run(
            [*shlex.split(command), verb, host],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
    except (OSError, ValueError) as error:
        raise HostError(f"The --scheduler command could not be run: {error}") from None
    if hook.returncode:
        raise HostError(
            f"The --scheduler command failed at `{verb}`: {hook.stderr.strip()[-600:] or hook.returncode}"
        )
    return hook.stdout.strip()
