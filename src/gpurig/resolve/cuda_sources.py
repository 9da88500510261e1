"""Where a CUDA version can come from on one machine, the preferred source first."""

from dataclasses import dataclass, replace

from gpurig.catalog import rows
from gpurig.catalog.tables import Catalog
from gpurig.resolve.hardware import cuda_facts, cuda_releases
from gpurig.resolve.machine import Machine
from gpurig.resolve.order import agree, at_least, major, newest_first
from gpurig.resolve.repositories import repository_for
from gpurig.resolve.site import Site
from gpurig.resolve.target import Archive, Toolkit
from gpurig.stack import model
from gpurig.versions import shorten, within


@dataclass(frozen=True)
class Offer:
    toolkit: Toolkit
    via: str
    compiler: bool = True
    doubt: str = ""
    obstacle: str = ""  # why it cannot be installed here


def offers(version: str, listed: model.Cuda | None, site: Site) -> list[Offer]:
    """`listed` is the toolkit's table in the stack; None for one that only an environment needs."""
    spelled = listed.version if listed and "." in listed.version else None
    facts = cuda_facts(spelled or version, site.catalog)
    macs = site.catalog.rows(rows.MacCuda) if site.is_mac else ()
    base = Toolkit(
        version,
        spelled or version,
        "existing",
        components=listed.components if listed else None,
        path=listed.path if listed else None,
        max_gcc=facts.max_gcc if facts and not site.is_mac else None,
        max_xcode=next((row.max_xcode for row in macs if within(row.release, version)), None),
        samples=bool(listed and listed.samples),
    )
    unknown = "" if facts else "the catalog lacks this version, so nothing was checked"
    installed = site.installed(version)
    # The deploy can tell whether packages brought the toolkit that is there.
    packaged = listed and listed.source == "repo" and not (installed and installed.managed)
    if base.path or (
        installed and not packaged and (not installed.managed or (listed and listed.source == "repo"))
    ):
        return [Offer(base, "already there, and left alone", doubt=unknown)]
    if listed and listed.archive:
        archived = replace(base, origin=Archive(listed.archive, listed.sha256))
        return [Offer(archived, "from the stack's archive", doubt=unknown)]
    found = []
    for source in [listed.source] if listed else _implied_sources(version, site):
        if source == "conda-forge":
            found += _from_conda(base, bool(spelled), site)
        elif source == "repo":
            found += _from_repo(base, bool(spelled), site)
        else:
            found += _for_mac(base, site) if site.is_mac else _for_linux(base, site)
    return found


def _implied_sources(version: str, site: Site) -> list[str]:
    leader = site.stack.cuda[0] if site.stack.cuda else None
    if leader and "source" in leader.model_fields_set:
        conda_first = leader.source == "conda-forge"
    else:
        # Where NVIDIA has only a runfile of gigabytes, the run-time libraries alone are the lighter way.
        conda_first = not any(row.manifest for row in cuda_releases(site.catalog).get(version, []))
    return ["conda-forge", "nvidia"] if conda_first else ["nvidia", "conda-forge"]


def _from_conda(base: Toolkit, spelled: bool, site: Site) -> list[Offer]:
    compiler = major(base.version) >= 12
    package = "cuda-nvcc" if compiler else "cudatoolkit"
    known = any(
        (row.package, row.version) == (package, base.version) and site.platform in row.platforms
        for row in site.catalog.rows(rows.CondaPackage)
    )
    if not known and not spelled:
        return []
    return [
        Offer(
            replace(base, origin="conda-forge"),
            "from conda-forge" + ("" if compiler else ", run time only"),
            compiler,
            doubt="" if known else "the catalog does not list it on conda-forge",
            obstacle="conda-forge has no CUDA for macOS" if site.is_mac else "",
        )
    ]


def _for_linux(base: Toolkit, site: Site) -> list[Offer]:
    installed = site.installed(base.version)
    kept = installed.release if installed else None
    releases = sorted(
        (
            row
            for row in cuda_releases(site.catalog).get(base.version, [])
            if agree(row.release, base.release)
        ),
        key=lambda row: (
            row.release != kept,
            bool(row.avoid),
            bool(row.unverified),
            newest_first(row.release),
        ),
    )
    found = []
    for row in releases:
        toolkit = replace(base, release=row.release, max_gcc=row.max_gcc)
        if row.manifest:
            offer = Offer(replace(toolkit, origin="redist"), "from NVIDIA's redistributable archives")
            platforms = ["linux-x86_64", "linux-aarch64"]
        else:
            offer = Offer(replace(toolkit, origin=Archive(row.url, row.sha256)), "from NVIDIA's runfile")
            platforms = ["linux-x86_64"] if row.url and row.sha256 else []
        obstacle = "" if site.platform in platforms else _no_download(row.release, site)
        found.append(replace(offer, doubt=row.avoid, obstacle=obstacle))
    return found


def _from_repo(base: Toolkit, spelled: bool, site: Site) -> list[Offer]:
    repo = repository_for(site.machine.os, site.machine.os_version, site.catalog)
    if not repo or site.platform not in repo.platforms:
        obstacle = f"NVIDIA has no repository for {site.os_name} on {site.platform}"
    elif at_least(base.version, repo.first_cuda) and at_least(repo.last_cuda or base.version, base.version):
        obstacle = ""
    else:
        last = repo.last_cuda or "the newest"
        obstacle = f"NVIDIA's repository for {site.os_name} has CUDA {repo.first_cuda} to {last}"
    known = spelled or base.version in cuda_releases(site.catalog)
    return [Offer(replace(base, origin="repo"), "from NVIDIA's repository", obstacle=obstacle)] * known


def why_no_cuda_on(mac: Machine, catalog: Catalog) -> str | None:
    last = min((*row.macos for row in catalog.rows(rows.MacCuda)), key=newest_first)
    if mac.arch in ("x86_64", "amd64") and at_least(last, shorten(mac.os_version, 2)):
        return None
    return f"CUDA cannot run on this Mac: it ends with macOS {last} on Intel"


def _for_mac(base: Toolkit, site: Site) -> list[Offer]:
    system = shorten(site.machine.os_version, 2)
    known = site.catalog.rows(rows.MacCuda)
    if obstacle := why_no_cuda_on(site.machine, site.catalog):
        return [Offer(base, "", obstacle=obstacle)]
    found = []
    for row in sorted(known, key=lambda row: (not row.sha256, newest_first(row.release))):
        if agree(row.release, base.release):
            toolkit = replace(
                base, release=row.release, origin=Archive(row.url, row.sha256), max_xcode=row.max_xcode
            )
            made_for = f"CUDA {base.version} was made for macOS {', '.join(row.macos)}"
            found.append(
                Offer(
                    toolkit,
                    "from NVIDIA's dmg",
                    doubt="" if system in row.macos else made_for,
                    obstacle="" if row.sha256 else _no_download(row.release, site),
                )
            )
    return found


def _no_download(release: str, site: Site) -> str:
    return (
        f"the catalog has no download with a hash of CUDA {release} for {site.platform};"
        " fetch the installer and give it as `archive`"
    )
