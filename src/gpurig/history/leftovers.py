"""What gpurig has under a prefix, found without a journal."""

from dataclasses import dataclass

from gpurig.deploys.site import MAC_TOOLKITS
from gpurig.engine.steps import Step
from gpurig.facts.probe import Probe
from gpurig.operations.jobs import Job
from gpurig.report import Change
from gpurig.script import call


@dataclass(frozen=True)
class Leftover:
    kind: str  # "tree", "cudnn" or "file", which are installed; "old", "scrap" or "cache"
    size: int
    path: str


@dataclass(frozen=True)
class LeftoversProbe(Probe[list[Leftover]]):
    prefix: str
    others: tuple[str, ...] = (MAC_TOOLKITS,)

    about = "what is in {0}"
    function = "probe_leftovers"

    def read(self, output: str) -> list[Leftover]:
        rows = (line.split(" ", 2) for line in output.split("\n") if line)
        return [Leftover(kind, int(size or 0) << 10, path) for kind, size, path in rows]


def clearing(leftover: Leftover, prefix: str, user: str, reason: str) -> Step:
    """As a job, so that it never runs beside one that an earlier run left."""
    size = f", {leftover.size >> 20} MiB" if leftover.size >> 20 else ""
    name = f"{leftover.path}: cuDNN" if leftover.kind == "cudnn" else leftover.path
    script = call("clear_leftover", leftover.kind, leftover.path, prefix)
    disturbs = (leftover.path,) if leftover.kind in ("tree", "cudnn") else None
    return Job(Change(name, "remove", reason + size), script, user, disturbs=disturbs)
