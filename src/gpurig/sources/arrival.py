"""A file on the controller that can be read while it is still being downloaded."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import gevent
from gevent.lock import BoundedSemaphore

from gpurig.errors import HostError
from gpurig.sources import controller
from gpurig.sources.download import Download

_AT_ONCE = BoundedSemaphore(4)
_arrivals: dict[Download, Arrival] = {}


class NotArriving(HostError):
    """The controller could not get the file."""


class Arrival:
    def __init__(self, file: Download) -> None:
        self.file, self.readers = file, 0
        self._opened = ExitStack()
        self._descriptor: int | None = None
        self._work = gevent.spawn(self._fetch)

    def progress(self, patience: float) -> tuple[int, bool]:
        """The bytes that are here, and whether those are all. Raises if the download has failed."""
        self._work.join(patience)
        whole: bool = self._work.ready()
        if whole and isinstance(outcome := self._work.get(), NotArriving):
            raise outcome
        path = self._work.value if whole else controller.growing.get(self.file)
        if path and self._descriptor is None:
            with suppress(*[FileNotFoundError] * (not whole)):
                self._descriptor = self._opened.enter_context(path.open("rb")).fileno()
        return 0 if self._descriptor is None else os.fstat(self._descriptor).st_size, whole

    def read(self, start: int, size: int) -> bytes:
        """Always so many bytes. If the file has shrunk, the host's check of its hash finds that out."""
        assert self._descriptor is not None
        return os.pread(self._descriptor, size, start).ljust(size, b"\0")

    def close(self) -> None:
        self._work.kill(block=False)
        self._opened.close()

    def _fetch(self) -> Path | NotArriving:
        if not self.file.is_remote:
            return Path(self.file.location)
        try:
            with _AT_ONCE:
                return controller.cached(self.file)
        except HostError as error:
            return NotArriving(str(error))
        except OSError as error:
            return NotArriving(f"The controller cannot keep {self.file.name}: {error}.")


@contextmanager
def arriving(file: Download) -> Iterator[Arrival]:
    """All hosts share one download, which ends when the last of them has lost interest."""
    arrival = _arrivals[file] = _arrivals.get(file) or Arrival(file)
    arrival.readers += 1
    try:
        yield arrival
    finally:
        arrival.readers -= 1
        if not arrival.readers:
            _arrivals.pop(file).close()
