"""conda-forge. The controller solves, so a host downloads only exact files with known hashes."""

import gzip
import json
import shutil
import subprocess
import sys
import tarfile
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

lazy import rattler

from gpurig.errors import HostError, ImpossibleStack
from gpurig.onhost.urls import redact_urls
from gpurig.resolve.target import Archive
from gpurig.sources import controller, supply
from gpurig.sources.download import Download
from gpurig.sources.pins import PinnedFile
from gpurig.sources.shared import shared


def package_name(file: Download) -> str:
    return file.name.rpartition("/")[2].rsplit("-", 2)[0]


@dataclass(frozen=True)
class Channel:
    """The channel, as one kind of host sees it."""

    mirror: str | None
    subdir: str  # "linux-64"
    version: str | None  # of glibc, or of macOS
    pinned: tuple[PinnedFile, ...] | None = None  # a lock's answer, which stands for any solution

    def solve(self, *specs: str, as_of: date | None = None) -> tuple[Download, ...]:
        """Packages in the order of their dependencies."""
        if self.pinned is None:
            return self._solved(specs, as_of)
        return self._located(file for file in self.pinned if "/" in file.name)

    @shared
    def _solved(self, specs: tuple[str, ...], as_of: date | None) -> tuple[Download, ...]:
        linux = {"__linux": "5.10", "__glibc": self.version}
        virtual = {"__unix": "0", **({"__osx": self.version} if self.subdir.startswith("osx") else linux)}
        request = {
            "channel": self.mirror or "conda-forge",
            "subdir": self.subdir,
            "specs": specs,
            "virtual": {name: version for name, version in virtual.items() if version},
            "as_of": as_of and as_of.isoformat(),
            "cache": str(controller.cache_folder("repodata")),
        }
        if not (fed := supply.active()):
            return _downloads(_ask_solver(request))

        def fetch() -> supply.Reply:
            # Without the addresses, which can hold a password.
            files = [replace(file, location="") for file in _downloads(_ask_solver(request))]
            return supply.Reply(
                200, controller.keep(lambda to: to.write(json.dumps([*map(vars, files)]).encode()))
            )

        reply = fed.reply(f"conda-forge's {', '.join(specs)}", request | {"channel": "", "cache": ""}, fetch)
        return self._located(_downloads((controller.cache_folder("files") / reply.sha256).read_text()))

    def _located(self, files: Iterable[Download | PinnedFile]) -> tuple[Download, ...]:
        base = self.mirror or str(rattler.Channel("conda-forge").base_url).rstrip("/")
        return tuple(Download(file.name, f"{base}/{file.name}", file.sha256, file.size) for file in files)

    def micromamba(self) -> Download:
        """The installer itself, repacked with gzip: a bare host has neither bzip2 nor zstd."""
        return replace(self, pinned=None)._repacked()

    @shared
    def _repacked(self) -> Download:
        package = next(file for file in self.solve("micromamba >=2,<3") if package_name(file) == "micromamba")
        packed = controller.cache_folder("files") / f"micromamba-{package.sha256[:16]}.gz"
        # A bundle must have the package itself.
        if not packed.is_file() or supply.active():
            with tarfile.open(controller.cached(package)) as archive, controller.staged(packed) as new:
                program = archive.extractfile("bin/micromamba")
                assert program
                with gzip.GzipFile("", "wb", 1, new, mtime=0) as compressed:
                    shutil.copyfileobj(program, compressed)
        return controller.as_download(Archive(str(packed), None))


def _downloads(text: str) -> tuple[Download, ...]:
    return tuple(Download(**file) for file in json.loads(text))


def _ask_solver(request: dict[str, Any]) -> str:
    # A process of its own: the solver's threads do not mix with gevent, and its memory goes with it.
    solver = subprocess.run(
        [sys.executable, "-m", "gpurig.sources.conda_solver"],
        input=json.dumps(request),
        capture_output=True,
        text=True,
    )
    if solver.returncode == 2:
        raise ImpossibleStack(
            f"conda-forge cannot provide {', '.join(request['specs'])}:\n{solver.stderr.strip()}"
        )
    if solver.returncode:
        raise HostError(
            f"The controller could not read conda-forge: {redact_urls(solver.stderr).strip()[-600:]}\n"
            "Check its network, or name a mirror under [mirrors]."
        )
    return solver.stdout
