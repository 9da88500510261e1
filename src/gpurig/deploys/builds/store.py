"""The wheels that the controller keeps, as KEY/ID/ with the record and its files."""

import base64
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from gpurig.deploys.builds.record import RECORD, Fit, Record, read_record
from gpurig.engine.shell import Shell
from gpurig.errors import HostError
from gpurig.operations.trees import key_of
from gpurig.script import call
from gpurig.sources.controller import sha256_of

_BLOCK = 2 << 20


@dataclass(frozen=True)
class Store:
    named: str | None

    @property
    def folder(self) -> Path:
        # Not with the cache, which people delete freely: each of these took hours.
        data = os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share"
        return Path(self.named) if self.named else Path(data, "gpurig", "wheels")

    def find(self, key: str, host: Fit) -> Record | None:
        """Of the whole wheels that run on the host, the one that uses most of its CPU, then the smallest."""
        with self._errors():
            records = [self._whole(file) for file in sorted(self.folder.glob(f"{key}/[!.]*/{RECORD}"))]
        fitting = [
            record for record in records if record and record.key == key and not record.fit.fault(host)
        ]
        return min(fitting, key=lambda each: (-len(each.fit.cpu), len(each.fit.capabilities)), default=None)

    def kept(self, record: Record) -> Record | None:
        """The same record, with the places of its files here."""
        file = self._place(record) / RECORD
        with self._errors():
            return self._whole(file) if file.is_file() else None

    def fetch(self, record: Record, shell: Shell, source: str, moved: Callable[[int, int], None]) -> Record:
        """Copies the files from that folder of a host."""
        place = self._place(record)
        with self._errors():
            place.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".", dir=place.parent) as scratch:
                (new := Path(scratch, "new")).mkdir()
                for file in record.files:
                    with (new / file.name).open("wb") as copy:
                        for block in range(-(-file.size // _BLOCK)):
                            read = call("read_block", f"{source}/{file.name}", _BLOCK, block)
                            copy.write(
                                base64.b64decode(shell.run(read, shell.user).or_fail(f"read {file.name}"))
                            )
                            moved(copy.tell(), file.size)
                (new / RECORD).write_text(f"{record}\n")
                if not self._whole(new / RECORD):
                    raise HostError(f"The files in {source} are not those that were built. Apply again.")
                shutil.rmtree(place, ignore_errors=True)
                new.rename(place)
        return _at(place, record)

    def _place(self, record: Record) -> Path:
        return self.folder / record.key / key_of(str(record))[:16]

    def _whole(self, file: Path) -> Record | None:
        if not (record := read_record(file.read_text(errors="replace"), str(file))) or not record.wheels:
            return None
        paths = {file.parent / each.name: each.sha256 for each in record.files}
        whole = all(path.is_file() and sha256_of(path) == sha256 for path, sha256 in paths.items())
        return _at(file.parent, record) if whole else None

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise HostError(
                f"The controller cannot keep wheels in {self.folder}: {error.strerror}. "
                "Mend that, or name another folder as builds.store."
            ) from None


def _at(place: Path, record: Record) -> Record:
    return replace(
        record, files=tuple(replace(file, location=str(place / file.name)) for file in record.files)
    )
