"""The bundle file, format 1: a zip of manifest.json and files/SHA256, with the manifest's hash as comment."""

import hashlib
import json
import os
import shutil
import zipfile
from dataclasses import asdict
from pathlib import Path

from gpurig.errors import InputError
from gpurig.sources import controller
from gpurig.sources.supply import Reply, Supply

_MANIFEST = "manifest.json"
_MAX_MANIFEST = 64 << 20


def write(supply: Supply, path: Path) -> None:
    files = sorted(supply.files | {reply.sha256 for reply in supply.replies.values()})
    replies = {key: asdict(reply) for key, reply in sorted(supply.replies.items())}
    manifest = json.dumps({"format": 1, "files": files, "replies": replies}).encode()
    try:
        with controller.staged(path) as file, zipfile.ZipFile(file, "w") as archive:
            # Mirrors' redirects and index pages can hold tokens.
            os.fchmod(file.fileno(), 0o600)
            archive.comment = hashlib.sha256(manifest).hexdigest().encode()
            archive.writestr(_MANIFEST, manifest)
            for sha256 in files:
                archive.write(controller.cache_folder("files") / sha256, f"files/{sha256}")
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}.") from None


def read(path: Path) -> Supply:
    """Checks every file, and puts it in the controller's cache."""
    try:
        with zipfile.ZipFile(path) as archive, archive.open(_MANIFEST) as member:
            text = member.read(_MAX_MANIFEST)
            if hashlib.sha256(text).hexdigest().encode() != archive.comment:
                raise ValueError("its manifest has another checksum")
            manifest = json.loads(text)
            if manifest["format"] != 1:
                raise InputError(f"{path} has format {manifest['format']}, which takes a newer gpurig.")
            replies = {key: Reply(**reply) for key, reply in manifest["replies"].items()}
            for sha256 in {*manifest["files"], *(reply.sha256 for reply in replies.values())}:
                _unpack(archive, bytes.fromhex(sha256).hex())
            return Supply("replay", replies)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    except (zipfile.BadZipFile, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged, or is not a bundle ({error}). Copy it again.") from None


def _unpack(archive: zipfile.ZipFile, sha256: str) -> None:
    if not controller.holds(sha256):
        with archive.open(f"files/{sha256}") as member:
            if controller.keep(lambda file: shutil.copyfileobj(member, file, 1 << 20)) != sha256:
                raise ValueError(f"the file {sha256} has another checksum")
