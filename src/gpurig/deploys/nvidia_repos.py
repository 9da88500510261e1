"""Where the package manager finds NVIDIA's software. An entry that the host has is used, not doubled."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from gpurig.catalog import tables
from gpurig.deploys.site import ROOT, Site
from gpurig.engine.session import SYSTEM_WORKDIR, Session
from gpurig.engine.steps import Resource, Step
from gpurig.errors import HostError, ImpossibleStack
from gpurig.facts.dpkg import AptSource, AptSourcesProbe
from gpurig.facts.paths import PathProbe, PathState
from gpurig.facts.probe import Probe
from gpurig.facts.rpm import DnfReposProbe
from gpurig.onhost.urls import Url
from gpurig.operations.downloads import Downloads
from gpurig.operations.files import Edit, File
from gpurig.operations.jobs import Job
from gpurig.platforms.debian import NON_FREE, Debian
from gpurig.report import Change
from gpurig.resolve.repositories import repository_for
from gpurig.script import call
from gpurig.sources import controller, nvidia
from gpurig.sources.download import Download
from gpurig.templating import render
from gpurig.versions import numbers


@dataclass(frozen=True)
class Repo:
    name: str
    address: str
    keys: tuple[str, ...]  # the addresses at which its key may be, in order
    keyring: str  # where NVIDIA's own instructions put it: apt refuses one source under two keyrings
    ending: str = ""  # any address that ends so is a copy of it
    mirror: str | None = None  # the part of `address` that the stack gives

    def is_settled_by(self, address: str, is_theirs: bool) -> bool:
        """Ours stays too if it has a password and this stack, like one from the history, has none."""
        return is_theirs or ("@" in address and "@" not in self.address)


def probes(site: Site) -> list[Probe[Any]]:
    return [AptSourcesProbe(user="root") if site.platform.manager == "apt" else DnfReposProbe(user="root")]


def of_driver(session: Session, site: Site, source: str) -> Iterator[Step]:
    if source == "repo":
        yield from steps(session, site, cuda_repo(site))
    elif source == "distro" and isinstance(site.platform, Debian):
        entries = site.platform.driver_sources(session.observe(AptSourcesProbe(user="root")))
        if entries:
            yield from _private_if_secret(NON_FREE, render("non-free.list", entries=entries)).steps(session)


def cuda_repo(site: Site) -> Repo:
    system, mirror = site.system, site.stack.mirrors.nvidia
    if not (known := repository_for(system.os, system.os_version, tables.load())):
        raise ImpossibleStack(f"NVIDIA has no repository for {system.os} {system.os_version}.")
    ending = f"/compute/cuda/repos/{known.folder}/{'sbsa' if system.arch == 'aarch64' else system.arch}"
    address = f"{mirror or nvidia.SITE}{ending}"
    if site.platform.manager == "apt":
        keys = [f"cuda-keyring_{version}_all.deb" for version in ("1.1-1", "1.0-1")]
    else:
        keys = ["CDF6BA43.pub" if numbers(system.os_version) >= (10,) else "D42D0685.pub"]
    keyring = "/usr/share/keyrings/cuda-archive-keyring.gpg"
    return Repo(
        "cuda", address, tuple(f"{address}/{key}" for key in keys), keyring, "" if mirror else ending, mirror
    )


def steps(session: Session, site: Site, repo: Repo) -> Iterator[Step]:
    def is_it(address: str) -> bool:
        plain = re.sub(r"\$\{?basearch\}?", site.system.arch, Url.parse(address).without_login.rstrip("/"))
        plain = plain.replace("$(ARCH)", debian_arch(site))
        return plain == Url.parse(repo.address).without_login or bool(
            repo.ending and plain.endswith(repo.ending)
        )

    if site.platform.manager == "apt":
        sources = session.observe(AptSourcesProbe(user="root"))
        yield from _for_apt(session, repo, [source for source in sources if is_it(source.uri)])
        return
    ours = f"/etc/yum.repos.d/gpurig-{repo.name}.repo"
    if not any(
        is_it(address) and repo.is_settled_by(address, file != ours)
        for address, file in session.observe(DnfReposProbe(user="root")).items()
    ):
        yield from _private_if_secret(ours, render("dnf.repo", repo=repo), repo.mirror).steps(session)


def debian_arch(site: Site) -> str:
    return {"x86_64": "amd64", "aarch64": "arm64"}.get(site.system.arch, site.system.arch)


def _for_apt(session: Session, repo: Repo, entries: list[AptSource]) -> Iterator[Step]:
    ours = f"/etc/apt/sources.list.d/gpurig-{repo.name}.list"
    theirs = [entry for entry in entries if repo.is_settled_by(entry.uri, entry.file != ours)]
    keeper = next((entry for entry in theirs if _has_key(session, _keyring_of(entry))), None)
    if not keeper:
        if not _has_key(session, repo.keyring):
            yield _trust(repo)
        keeper = next((entry for entry in theirs if _keyring_of(entry) == repo.keyring), None)
    # The rest are doubles, or date from before NVIDIA changed its key in 2022. Either can stop all of apt.
    for file in dict.fromkeys(
        entry.file for entry in entries if entry is not keeper and (keeper or entry.file != ours)
    ):
        unwanted = tuple(entry for entry in entries if entry.file == file and entry is not keeper)
        yield from _Disabled(file, ROOT, unwanted, keeper if keeper and keeper.file == file else None).steps(
            session
        )
    if not keeper:
        yield from _private_if_secret(ours, render("apt.list", repo=repo), repo.mirror).steps(session)


def _keyring_of(entry: AptSource) -> str:
    return next((option.partition("=")[2] for option in entry.options if option.startswith("signed-by=")), "")


def _has_key(session: Session, keyring: str) -> bool:
    if not keyring.startswith("/"):
        return bool(keyring)  # The key itself, or its fingerprint.
    return session.observe(PathProbe(keyring.partition(",")[0], most_bytes=0, user="root")).kind == "file"


def _trust(repo: Repo) -> Job:
    """NVIDIA publishes no hash of its keys, so this rests on HTTPS, as its own instructions do."""
    for address in repo.keys:
        if key := controller.document(address):
            file = Download(address.rpartition("/")[2], address, hashlib.sha256(key).hexdigest(), len(key))
            downloads = Downloads(f"{SYSTEM_WORKDIR}/cache", (file,))
            change = Change(repo.keyring, "create", f"the key of the repository, from {address}")
            return Job(change, call("apt_trust", *downloads.paths(), repo.keyring), "root", downloads)
    raise HostError(f"There is no key at {repo.keys[0]}. Check the mirror.")


def _private_if_secret(path: str, text: str, mirror: str | None = None) -> File:
    has_secrets = "@" in text or (mirror and Url.parse(mirror).has_secrets)
    return File(path, text, ROOT, "600" if has_secrets else "644")


@dataclass(frozen=True)
class _Disabled(Edit):
    entries: tuple[AptSource, ...]
    keeper: AptSource | None

    def edited(self, seen: PathState) -> tuple[bytes, str]:
        text = seen.content.decode(errors="surrogateescape")
        changed = without_entries(self.path, text, self.entries, self.keeper)
        return changed.encode(
            errors="surrogateescape"
        ), "it repeats NVIDIA's repository, or names it without its key"


def without_entries(file: str, text: str, entries: tuple[AptSource, ...], keeper: AptSource | None) -> str:
    """Turns the lines or stanzas of these entries into comments."""
    parts = re.split(r"(\n\s*\n)" if file.endswith(".sources") else r"(\n)", text)
    for index, part in enumerate(parts):
        found = AptSourcesProbe().read(f"\1{file}\1{part}")
        if keeper in found:
            keeper = None
        elif found and all(entry in entries for entry in found):
            parts[index] = re.sub(r"(?m)^(?=[^#\r\n])", "# ", part)
    return "".join(parts)


@dataclass(frozen=True)
class Enabled(Resource):
    site: Site = field(compare=False)
    repo: Repo

    def probes(self) -> list[Probe[Any]]:
        return probes(self.site)

    def steps(self, session: Session) -> Iterator[Step]:
        return steps(session, self.site, self.repo)
