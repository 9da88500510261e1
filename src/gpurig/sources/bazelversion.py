"""Reads a source's .bazelversion on the controller, so that a plan can name the Bazel that a build will use.

None means that there is none, or that the controller cannot tell. The host looks again before it builds.
"""

import os
import re
import subprocess
import tarfile
import tempfile
import zipfile
from contextlib import suppress
from pathlib import Path

from gpurig.errors import HostError
from gpurig.onhost.urls import Url
from gpurig.sources import controller
from gpurig.sources.download import Download
from gpurig.sources.shared import shared

_AT_THE_TOP = re.compile(r"(\./)?([^/]+/)?\.bazelversion")


@shared
def in_archive(file: Download) -> str | None:
    with suppress(HostError, OSError, EOFError, tarfile.TarError, zipfile.BadZipFile):
        path = controller.cached(file) if file.is_remote else Path(file.location)
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as packed:
                for name in filter(_AT_THE_TOP.fullmatch, packed.namelist()):
                    return _version(packed.open(name).read(100))
            return None
        with tarfile.open(path) as archive:
            for member in archive:
                if (
                    _AT_THE_TOP.fullmatch(member.name)
                    and member.isfile()
                    and (text := archive.extractfile(member))
                ):
                    return _version(text.read(100))
    return None


@shared
def in_repository(address: str, revision: str) -> str | None:
    """Fetches one commit's list of files, and that one file."""
    url = Url.parse(address)
    environment = os.environ | {"GIT_TERMINAL_PROMPT": "0"}
    if url.login:
        header = f"Authorization: {url.authorization}"
        environment |= {
            "GIT_CONFIG_COUNT": "1",
            "GIT_CONFIG_KEY_0": "http.extraHeader",
            "GIT_CONFIG_VALUE_0": header,
        }
    with tempfile.TemporaryDirectory() as folder, suppress(OSError, subprocess.SubprocessError):

        def git(*arguments: str) -> bytes:
            return subprocess.run(
                ["git", "--git-dir", folder, *arguments],
                env=environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                start_new_session=True,  # so that ssh has no terminal to ask on
                timeout=60,
                check=True,
            ).stdout

        git("init", "--bare")
        git("remote", "add", "origin", url.without_login)
        git("fetch", "--depth=1", "--filter=blob:none", "origin", revision)
        return _version(git("show", "FETCH_HEAD:.bazelversion"))
    return None


def _version(content: bytes) -> str | None:
    found = re.match(rb"[ \t]*(\d{1,3}\.\d{1,3}\.\d{1,3})[ \t\r]*(\n|$)", content)
    return found[1].decode() if found else None
