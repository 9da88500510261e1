"""Runs a command, and measures its whole process."""

import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from tests.lab.cli import Gpurig


@dataclass(frozen=True)
class Command:
    words: Sequence[object]
    variables: Mapping[str, str] = field(default_factory=dict)
    statuses: tuple[int, ...] = (0,)

    @property
    def title(self) -> str:
        return " ".join(Path(str(word)).name for word in self.words)[:70]


@dataclass
class Runs:
    seconds: list[float] = field(default_factory=list)
    megabytes: float = 0

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    def add(self, gpurig: Gpurig, command: Command) -> None:
        # Nobody may start with a connection that is open already.
        while any((gpurig.folder / ".ansible/cp").glob("*")):
            time.sleep(0.1)
        ended = threading.Event()
        with tempfile.TemporaryFile("w+") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            environment, start = gpurig.environment | command.variables, time.perf_counter()
            process = psutil.Popen(
                list(map(str, command.words)), cwd=gpurig.folder, env=environment, **streams
            )
            watcher = threading.Thread(target=self._watch_memory, args=(process, ended))
            watcher.start()
            _, status = os.waitpid(process.pid, 0)
            self.seconds.append(time.perf_counter() - start)
            print(f"{self.seconds[-1]:7.2f} s  {command.title}", file=sys.stderr, flush=True)
            ended.set()
            watcher.join()
            output.seek(0)
            assert os.waitstatus_to_exitcode(status) in command.statuses, (
                f"{command.words}\n{output.read()[-3000:]}"
            )

    def _watch_memory(self, process: psutil.Process, ended: threading.Event) -> None:
        """Of all its processes together, with shared pages counted once. Looking takes at most 2% of a core."""
        pause = 0.02
        while not ended.wait(pause):
            start = time.thread_time()
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                self.megabytes = max(self.megabytes, sum(map(_share, family)) / 1e6)
            pause = max(0.05, (time.thread_time() - start) * 50)


def _share(process: psutil.Process) -> int:
    with suppress(psutil.Error):
        return process.memory_full_info().pss
    return 0
