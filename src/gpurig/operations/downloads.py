"""Gets files into a host's cache: the host downloads them, or the controller sends them."""

import base64
from dataclasses import dataclass
from pathlib import Path

from gpurig.engine.session import Session
from gpurig.engine.shell import Shell
from gpurig.operations.sending import Sender, is_large
from gpurig.script import call, in_lanes, lines
from gpurig.sources import supply
from gpurig.sources.download import Download

_UNPACKERS = {".tgz": "gzip", ".gz": "gzip", ".bz2": "bzip2", ".zst": "zstd", ".zip": "unzip"}
# So many bytes travel sooner inside the job than the host could be asked whether it has them.
_ENCLOSED = 1 << 17
_MAGIC = {b"\xfd7zX": "xz", b"BZh": "bzip2", b"\x28\xb5\x2f\xfd": "zstd", b"PK": "unzip"}


@dataclass(frozen=True)
class Downloads:
    cache: str
    files: tuple[Download, ...]

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files)

    def paths(self) -> list[str]:
        return [f"{self.cache}/{file.sha256}" for file in self.files]

    def provide(self, session: Session, shell: Shell, user: str) -> str:
        """Sends what the host cannot get by itself. Returns the script that fetches and checks the rest."""
        fed, sender = supply.active(), Sender(session, shell, user, self.cache)
        if fed and fed.mode == "record":
            sender.download(self.files)
        if self.size <= _ENCLOSED and not any(file.is_remote for file in self.files):
            return lines(*map(self._enclosed, self.files))
        hashes = [file.sha256 for file in self.files]
        lacking = shell.run(call("uncached", self.cache, *hashes), user).or_fail("read the cache").split()
        needed = sorted((file for file in self.files if file.sha256 in lacking), key=lambda file: -file.size)
        if not needed:
            return ""
        # Unpacked, they take at least as much again.
        room = call("need_space", self.cache, sum(file.size for file in needed) + self.size)
        sent = [file for file in needed if fed or not file.is_remote or "curl" not in lacking]
        shared = [file for file in needed if file not in sent and is_large(file) and len(session.peers) > 1]
        if sent or shared:
            shell.run(room, user).or_fail(f"store {needed[0].name} on the host")
        sender.send(sent)
        sender.send_if_faster(shared)
        fetches = [
            call("fetch", self.cache, file.sha256, file.name, "" if file in sent else file.url, file.size)
            for file in needed
        ]
        return lines("" if sent or shared else room, "step download", in_lanes(fetches))

    def _enclosed(self, file: Download) -> str:
        content = base64.b64encode(Path(file.location).read_bytes()).decode()
        return lines(
            call("enclosed", self.cache, file.sha256, content),
            call("fetch", self.cache, file.sha256, file.name, ""),
        )


def tools_for(archive: Download) -> tuple[str, ...]:
    """The commands that fetch and unpack an archive. For one on a server, only its name can tell."""
    if archive.is_remote:
        return "curl", _UNPACKERS.get(Path(archive.name).suffix, "xz")
    with Path(archive.location).open("rb") as file:
        start = file.read(4)
    return tuple(command for magic, command in _MAGIC.items() if start.startswith(magic))
