"""Chooses the cuDNN of one toolkit."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from gpurig.catalog import rows
from gpurig.catalog.tables import Catalog
from gpurig.resolve.hardware import cudnn_rules
from gpurig.resolve.needs import Need
from gpurig.resolve.order import agree, major, newest_first
from gpurig.resolve.rules import Conflict, Rule, narrow
from gpurig.resolve.site import Site
from gpurig.resolve.target import Archive, Choice, Cudnn, Toolkit
from gpurig.stack import model
from gpurig.versions import shorten, within


@dataclass(frozen=True)
class Offer:
    version: str
    cudnn: Cudnn | None  # None: it came with a toolkit that was there before, and stays as it is
    doubt: str = ""


def choose(
    toolkit: Toolkit, listed: model.Cuda | None, needs: Sequence[Need], site: Site
) -> tuple[Cudnn | None, list[Choice]]:
    """`listed` is the toolkit's table in the stack, if it has one."""
    wanted = listed.cudnn if listed else None
    needs = [need for need in needs if need.cudnn]
    if not wanted and not needs:
        return None, []
    present = site.installed(toolkit.version)
    installed = present.cudnn if present and not toolkit.path else None
    theirs = installed if toolkit.origin == "existing" else None
    from_conda = toolkit.origin == "conda-forge" or bool(listed and listed.source == "conda-forge")
    source = (wanted and wanted.source) or ("conda-forge" if from_conda else "nvidia")
    if theirs and not wanted:
        offers = [Offer(theirs, None)]
        fact = (
            f"CUDA {toolkit.version} has cuDNN {theirs}, which stays unless its [[cuda]] table names a cudnn"
        )
    else:
        asker = "the stack asks for cuDNN" if wanted else f"{needs[0].by} needs {needs[0].cudnn}"
        offers, fact = _offers(toolkit.version, wanted or model.Cudnn(), asker, source, theirs, site)
    spelled = wanted.version if wanted and wanted.version != "auto" else None
    if not spelled and not installed and not needs:
        site.need_cards("a cuDNN")

    def preference(offer: Offer) -> tuple[object, ...]:
        tested = all(within(offer.version, shorten(need.cudnn.oldest, 2)) for need in needs if need.cudnn)
        return not (installed and agree(offer.version, installed)), not tested, newest_first(offer.version)

    rules = [*map(_need_rule, needs), *cudnn_rules(site, _version, _name)]
    best = _narrow(sorted(offers, key=preference), rules, fact)[0]
    if spelled:
        reason = "as the stack asks"
    elif installed and agree(best.version, installed):
        reason = "installed, and it still fits"
    elif needs:
        reason = f"{needs[0].by} needs {needs[0].cudnn}"
    else:
        reason = f"the newest for CUDA {toolkit.version} that runs on every card"
    reason = "; ".join(filter(None, (reason, best.doubt)))
    return best.cudnn, [Choice(f"cudnn for cuda {toolkit.version}", best.version, reason, bool(best.doubt))]


def _narrow(offers: list[Offer], rules: list[Rule[Offer]], fact: str) -> list[Offer]:
    try:
        return narrow(offers, rules)
    except Conflict as conflict:
        raise conflict.after(fact) from None


def _offers(
    cuda: str, wanted: model.Cudnn, asker: str, source: str, theirs: str | None, site: Site
) -> tuple[list[Offer], str]:
    """What the source has of the wanted version, and a fact that says so."""
    spelled = wanted.version != "auto"
    asked = f"the stack asks for cuDNN {wanted.version} with CUDA {cuda}" if spelled else ""
    mismatch = _mismatch(wanted.version, cuda, site.catalog) if spelled else ""
    if wanted.archive:
        return [
            Offer(wanted.version, Cudnn(wanted.version, Archive(wanted.archive, wanted.sha256)), mismatch)
        ], asked
    if source == "conda-forge":
        every = _from_conda(cuda, site)
    else:
        every = list(_from_nvidia(cuda, wanted.sha256, site.platform, site.catalog))
    if theirs and not any(agree(offer.version, theirs) for offer in every):
        every.append(Offer(theirs, None))
    series = ", ".join(dict.fromkeys(shorten(offer.version, 2) for offer in every)) or "none"
    has = f"the cuDNN releases from {source} for CUDA {cuda} on {site.platform} are: {series}"
    if offers := [offer for offer in every if not spelled or agree(offer.version, wanted.version)]:
        return offers, asked or has
    if spelled and source == "conda-forge" and not mismatch:
        doubt = "the catalog does not list it on conda-forge"
        return [Offer(wanted.version, Cudnn(wanted.version, "conda-forge"), doubt)], asked
    table = rows.CondaPackage if source == "conda-forge" else rows.Cudnn
    advice = f"Another release needs its file as `archive`. {site.catalog.how_to_add(table)}"
    raise Conflict(asked or asker, mismatch or f"{has}. {advice}")


@cache
def _from_nvidia(cuda: str, sha256: str | None, platform: str, catalog: Catalog) -> tuple[Offer, ...]:
    return tuple(
        Offer(row.release, Cudnn(row.release, Archive(row.url, sha256 or row.sha256)))
        for row in catalog.rows(rows.Cudnn)
        if row.platform == platform and (sha256 or row.sha256) and agree(cuda, row.cuda)
    )


def _from_conda(cuda: str, site: Site) -> list[Offer]:
    return [
        Offer(row.version, Cudnn(row.version, "conda-forge"))
        for row in site.catalog.rows(rows.CondaPackage)
        if row.package == "cudnn" and site.platform in row.platforms and within(cuda, row.cuda)
        if site.has_glibc(row.glibc)
    ]


@cache
def _mismatch(version: str, cuda: str, catalog: Catalog) -> str:
    built_for = sorted({major(row.cuda) for row in catalog.rows(rows.Cudnn) if agree(row.release, version)})
    if built_for and major(cuda) not in built_for:
        return f"cuDNN {version} is known for CUDA {' and '.join(map(str, built_for))} only"
    return ""


def _need_rule(need: Need) -> Rule[Offer]:
    return Rule(
        f"{need.by} needs {need.cudnn}", lambda offer: not need.cudnn or need.cudnn.holds(offer.version)
    )


def _version(offer: Offer) -> str:
    return offer.version


def _name(offer: Offer) -> str:
    return f"cuDNN {offer.version}"
