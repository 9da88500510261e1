"""Copies files from the controller into a host's cache, while the controller is still downloading them."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from itertools import dropwhile

from gpurig.engine.session import Session
from gpurig.engine.shell import Shell
from gpurig.script import call
from gpurig.sources.arrival import Arrival, NotArriving, arriving
from gpurig.sources.download import Download

_PIECE, _WORTH_A_REQUEST = 1 << 17, 1 << 23
_HOSTS_SECONDS, _CONTROLLERS_SECONDS = 2, 4
# In bytes a second. A host that downloads so fast has nothing to gain.
_FAST = 50e6
_MARGIN = 1.25


def is_large(file: Download) -> bool:
    return file.is_remote and not 0 < file.size < 16 << 20


@dataclass(frozen=True)
class Sender:
    session: Session
    shell: Shell
    user: str
    cache: str

    def download(self, files: Sequence[Download]) -> None:
        """To the controller only."""
        with ExitStack() as opened:
            for arrival in [opened.enter_context(arriving(file)) for file in files]:
                while not arrival.progress(20)[1]:
                    self._keep_lock()

    def send(self, files: Sequence[Download]) -> None:
        with ExitStack() as opened:
            for arrival in [opened.enter_context(arriving(file)) for file in files]:
                self._copy(arrival, 0, to_beat=0)

    def send_if_faster(self, files: Sequence[Download]) -> None:
        """Hosts that share one line to a server get a file sooner if the controller fetches it once for all.

        Nothing but a try can tell. Wherever the controller leaves off, the host's own download goes on.
        """
        for file in files:
            self.session.doing(f"download {file.name}")
            arguments = (
                self.session.get_host_path("jobs"),
                self._part(file),
                file.url,
                _HOSTS_SECONDS,
                file.size,
            )
            tried = self.shell.run(call("try_download", *arguments), self.user).or_fail("try a download")
            if not tried.strip():
                continue
            gained, size = map(int, tried.split())
            if not self._outruns(file, size, gained / _HOSTS_SECONDS):
                self.session.held.close()
                return
            # The line is the slowest part, so it goes on to later steps' files while the host unpacks.
            for later in filter(is_large, dropwhile(file.__ne__, self.session.wanted_files)):
                self.session.held.enter_context(arriving(later))

    def _outruns(self, file: Download, start: int, hosts_rate: float) -> bool:
        if hosts_rate > _FAST:
            return False
        # The server may be one that only the hosts can reach.
        with arriving(file) as arrival, suppress(NotArriving):
            return self._copy(arrival, start, to_beat=max(_PIECE, hosts_rate * _MARGIN))
        return False

    def _copy(self, arrival: Arrival, start: int, to_beat: float) -> bool:
        """False if it gave up for being slower than so many bytes a second."""
        self.session.doing(f"copy {arrival.file.name} to the host")
        began, done = time.monotonic(), start
        while True:
            here, whole = arrival.progress(0)
            if not whole and here - done < _WORTH_A_REQUEST:
                here, whole = arrival.progress(0.5)
            if here > done or (whole and not here):
                # A copy cannot be left half-way, so one that is on trial starts small.
                size = min(here - done, max(_PIECE, done - start)) if to_beat else here - done
                pieces = self._pieces(arrival, done, done + size, here if whole else arrival.file.size)
                answer = self.shell.upload(pieces, done, size, self._part(arrival.file), self.user)
                answer.or_fail(f"copy {arrival.file.name} to the host")
                done += size
            elif not whole:
                self._keep_lock()
            if whole and done >= here:
                return True
            seconds = time.monotonic() - began
            if seconds > _CONTROLLERS_SECONDS and done - start < to_beat * seconds:
                return False

    def _pieces(self, arrival: Arrival, start: int, end: int, total: int) -> Iterator[bytes]:
        for offset in range(start, end, _PIECE):
            yield arrival.read(offset, min(_PIECE, end - offset))
            self.session.transferred(min(offset + _PIECE, end), total)

    def _part(self, file: Download) -> str:
        return f"{self.cache}/{file.sha256}.part"

    def _keep_lock(self) -> None:
        """A host's lock lapses unless its shell hears from the controller."""
        self.shell.run(":", self.shell.user)
