"""Files on the controller: the user's archives, and downloads made on a host's behalf."""

import hashlib
import os
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from io import BufferedRandom
from pathlib import Path
from typing import IO

from gpurig.errors import HostError, InputError
from gpurig.onhost.urls import Url
from gpurig.resolve.target import Archive
from gpurig.sources import supply
from gpurig.sources.download import Download
from gpurig.sources.shared import shared
from gpurig.sources.supply import Reply
from gpurig.sources.transfer import failure, transfer

_MAX_DOCUMENT = 8 << 20

growing: dict[Download, Path] = {}  # where those that are being downloaded are until they are whole


def cache_folder(name: str) -> Path:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "gpurig", name)
    folder.mkdir(parents=True, exist_ok=True)
    # conda's index and mirrors' replies hold URLs, whose paths can be tokens.
    if (status := folder.parent.stat()).st_mode & 0o077 and status.st_uid == os.geteuid():
        folder.parent.chmod(0o700)
    return folder


@contextmanager
def staged(path: Path) -> Iterator[BufferedRandom]:
    """A file that takes its name only once it is whole."""
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        with (new := Path(folder, path.name)).open("w+b") as file:
            yield file
        new.replace(path)


def sha256_of(path: Path) -> str:
    """Remembered for as long as the file is untouched, since archives run to gigabytes."""
    stat = path.stat()
    stamp = f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns} "
    note = cache_folder("hashes") / f"{stat.st_dev}-{stat.st_ino}"
    if note.is_file() and (noted := note.read_text()).startswith(stamp):
        return noted.removeprefix(stamp)
    with path.open("rb") as file, staged(note) as new:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
        new.write(f"{stamp}{digest}".encode())
    return digest


def as_download(archive: Archive) -> Download:
    if "://" in archive.location:
        assert archive.sha256
        name = Url.parse(archive.location).public_name or "the archive"
        return Download(name, archive.location, archive.sha256)
    path = Path(archive.location)
    try:
        found = sha256_of(path)
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}.") from None
    if archive.sha256 not in (None, found):
        raise InputError(
            f"{path} has the sha256 {found}, but the stack says {archive.sha256}. "
            "The file is damaged, or is not the one meant."
        )
    return Download(path.name, str(path), found, path.stat().st_size)


@shared
def document(url: str) -> bytes | None:
    """A small file, such as a manifest. None if the server says that there is none."""
    if (reply := _reply_to(url, limit=_MAX_DOCUMENT)).status == 404:
        return None
    return _body(url, reply).read_bytes()


def published_sha256(url: str) -> str | None:
    found = re.match(rb"[0-9a-f]{64}\b", document(url) or b"")
    return found[0].decode() if found else None


@shared
def checked_by_sha512(url: str, sha512: str) -> Download:
    """Hosts check files by sha256, so the controller fetches this one and sends it."""
    name, path = url.rpartition("/")[2], _body(url, _reply_to(url))
    with path.open("rb") as file:
        if hashlib.file_digest(file, "sha512").hexdigest() != sha512.lower():
            raise HostError(
                f"{name} does not have the checksum that NVIDIA lists. Try again, or check the mirror."
            )
    return Download(name, str(path), path.name, path.stat().st_size)


@shared
def cached(file: Download) -> Path:
    fed, path = supply.active(), cache_folder("files") / file.sha256
    if not holds(file.sha256):
        if fed and fed.mode == "replay":
            raise fed.lacking(file.name)
        try:
            reply = request(file.location, limit=file.size, begun=partial(growing.__setitem__, file))
        finally:
            growing.pop(file, None)
        if (found := _body(file.location, reply)) != path:
            found.unlink()
            raise HostError(
                f"{file.name} has the sha256 {found.name}, but {file.sha256} was expected. "
                "The file is damaged, or is not the one meant."
            )
    if fed:
        fed.files.add(file.sha256)
    return path


def holds(sha256: str) -> bool:
    return (path := cache_folder("files") / sha256).is_file() and sha256_of(path) == sha256


def keep(write: Callable[[IO[bytes]], object]) -> str:
    """Puts what is written into the cache, under its sha256."""
    with tempfile.TemporaryDirectory(dir=cache_folder("files")) as folder:
        with (new := Path(folder, "new")).open("w+b") as file:
            write(file)
            file.seek(0)
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        new.replace(cache_folder("files") / sha256)
    return sha256


def request(
    url: str,
    headers: Mapping[str, str] = {},
    body: bytes | None = None,
    *,
    follow: bool = True,
    limit: int = 0,
    begun: Callable[[Path], None] = lambda path: None,
) -> Reply:
    heard: list[tuple[int, dict[str, str]]] = []

    def write(file: IO[bytes]) -> None:
        begun(Path(file.name))
        heard.append(transfer(url, headers, body, file, follow=follow, limit=limit))

    sha256 = keep(write)
    return Reply(heard[0][0], sha256, heard[0][1])


def _reply_to(url: str, limit: int = 0) -> Reply:
    fed, fetch = supply.active(), partial(request, url, limit=limit)
    return fed.reply(url, "the controller's own", fetch) if fed else fetch()


def _body(url: str, reply: Reply) -> Path:
    if reply.status != 200:
        raise failure(url, f"HTTP status {reply.status}")
    return cache_folder("files") / reply.sha256
