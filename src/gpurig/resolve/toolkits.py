"""Chooses the toolkits: the stack's own, then those that its environments need."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from gpurig.catalog import rows
from gpurig.resolve import cudnn
from gpurig.resolve.cuda_sources import Offer, offers
from gpurig.resolve.hardware import below_paired_driver, cuda_doubts, cuda_rules
from gpurig.resolve.needs import Need, known_versions, listed_versions
from gpurig.resolve.notes import notes
from gpurig.resolve.order import at_least, newest_first
from gpurig.resolve.rules import Conflict, Rule, first, narrow
from gpurig.resolve.site import Site
from gpurig.resolve.target import Choice, Toolkit
from gpurig.stack import model
from gpurig.versions import shorten, within


@dataclass(frozen=True)
class Provided:
    toolkit: Toolkit
    choices: tuple[Choice, ...]


def choose_all(needs: Sequence[Need], site: Site) -> list[Provided]:
    taken = listed_versions(site)
    chosen = {}
    # A bare "12" picks before "auto", which can make do with whatever is left.
    for index, listed in sorted(enumerate(site.stack.cuda), key=lambda item: item[1].version == "auto"):
        versions = (
            [shorten(listed.version, 2)] if "." in listed.version else _open(listed, taken, needs, site)
        )
        chosen[index] = choose(versions, listed, needs, site)
        taken.append(chosen[index].toolkit.version)
    implied = [version for version in dict.fromkeys(need.cuda for need in needs) if version not in taken]
    return [*(chosen[index] for index in sorted(chosen)), *(choose([v], None, needs, site) for v in implied)]


def choose(versions: Sequence[str], listed: model.Cuda | None, needs: Sequence[Need], site: Site) -> Provided:
    """The first of these versions that can be had, runs here and meets the needs that name it."""
    if listed:
        asked = "the stack asks for CUDA" + ("" if listed.version == "auto" else f" {listed.version}")
    else:
        asked = next(f"{need.by} needs CUDA {need.cuda}" for need in needs if need.cuda in versions)
    candidates = [*offers(version, listed, site) for version in versions]
    if not candidates:
        conda = listed and listed.source == "conda-forge"
        table = rows.CondaPackage if conda else rows.MacCuda if site.is_mac else rows.Cuda
        raise Conflict(
            asked, f"the catalog has no such release for {site.platform}. {site.catalog.how_to_add(table)}"
        )
    rules: list[Rule[Offer]] = [
        *cuda_rules(site, _release, _name),
        Rule("", lambda offer: not offer.obstacle, lambda offer: offer.obstacle),
        *(_compiler_rule(need) for need in needs if need.compiler),
    ]
    try:
        fitting = narrow(candidates, rules)
    except Conflict as conflict:
        raise conflict.after(asked) from None
    # Only cuDNN can still fail, and it does not depend on the patch release.
    distinct: dict[tuple[str, str], Offer] = {}
    for offer in fitting:
        distinct.setdefault((offer.toolkit.version, offer.via), offer)
    return first(distinct.values(), lambda offer: _provide(offer, listed, needs, site))


def _open(listed: model.Cuda, taken: list[str], needs: Sequence[Need], site: Site) -> list[str]:
    """The versions that "auto" or a bare major version can mean, best first."""
    kept = [toolkit.version for toolkit in site.machine.toolkits]
    favoured = list(dict.fromkeys([*kept, *(need.cuda for need in needs)]))
    versions = sorted(
        (v for v in known_versions(site) if v not in taken and within(v, listed.version)),
        key=lambda version: (
            favoured.index(version) if version in favoured else len(favoured),
            bool(cuda_doubts(version, site)),
            below_paired_driver(version, site),
            newest_first(version),
        ),
    )
    if versions and versions[0] not in favoured:
        site.need_cards("a CUDA version")
    return versions


def _provide(offer: Offer, listed: model.Cuda | None, needs: Sequence[Need], site: Site) -> Provided:
    version = offer.toolkit.version
    needs = [need for need in needs if need.cuda == version]
    library, library_choices = cudnn.choose(offer.toolkit, listed, needs, site)
    if listed and "." in listed.version:
        reason = "as the stack asks"
    elif needs:
        reason = f"{needs[0].by} needs it"
    elif site.installed(version):
        reason = "installed, and it still fits"
    else:
        reason = "the newest that the driver and every card fully support"
    doubts = [*filter(None, [offer.doubt]), *cuda_doubts(version, site)]
    remarks = [reason, offer.via, *doubts]
    if below_paired_driver(version, site):
        remarks.append(f"driver {site.driver} runs it by minor-version compatibility, so not its PTX")
    choices = [
        Choice("cuda", offer.toolkit.release, "; ".join(remarks), bool(doubts)),
        *_compiler_choices(offer, site),
        *library_choices,
        *notes(f"cuda {version}", "cuda", version, site),
    ]
    return Provided(replace(offer.toolkit, cudnn=library), tuple(choices))


def _compiler_choices(offer: Offer, site: Site) -> list[Choice]:
    version, limit = offer.toolkit.version, offer.toolkit.max_gcc
    subject = f"compiler for cuda {version}"
    if offer.toolkit.max_xcode:
        reason = f"CUDA {version} rejects later ones"
        return [Choice(subject, f"Xcode {offer.toolkit.max_xcode} or older", reason)]
    if offer.compiler and limit and site.system and not at_least(limit, site.system.gcc):
        reason = f"this nvcc rejects gcc {site.system.gcc}, the default of {site.os_name}"
        return [Choice(subject, f"gcc {limit} or older", reason)]
    return []


def _compiler_rule(need: Need) -> Rule[Offer]:
    return Rule(
        f"{need.by} needs nvcc",
        lambda offer: offer.compiler or offer.toolkit.version != need.cuda,
        lambda offer: f"conda-forge's {_name(offer)} has the run-time libraries only",
    )


def _release(offer: Offer) -> str:
    return offer.toolkit.release


def _name(offer: Offer) -> str:
    return f"CUDA {offer.toolkit.version}"
