"""Starts systemd-nspawn in a control group of its own.

Left alone, every container lands in its caller's group. Their systemds then share one group per service,
and one host that finishes a unit removes the group in which another is about to start it.
"""

import subprocess
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path

# Where systemd keeps track of processes, and each tree's name in /proc/self/cgroup.
_TREES = {"/sys/fs/cgroup": "", "/sys/fs/cgroup/unified": "", "/sys/fs/cgroup/systemd": "name=systemd"}
_ENTER = 'echo $$ >"$0/cgroup.procs" && exec "$@"'


@contextmanager
def command():
    """Gives the start of the command line, good for one container."""
    own = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    # One name in every tree, because nspawn copies the path from one to the other.
    leaf = f"gpurig-{uuid.uuid4().hex}"
    with ExitStack() as groups:
        entering = []
        for tree, name in _TREES.items():
            if Path(tree, "cgroup.procs").exists():
                group = Path(tree + own[name], leaf)
                group.mkdir()
                groups.callback(subprocess.run, ["find", group, "-type", "d", "-delete"], check=True)
                entering += ["sh", "-c", _ENTER, group]
        yield [*entering, "systemd-nspawn", "-q", "--register=no", "--keep-unit"]
