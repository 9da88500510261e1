"""Which drivers a machine can have, best first."""

from dataclasses import dataclass, replace
from typing import Literal

from gpurig.catalog.gpus import Card
from gpurig.catalog.rows import DriverBranch, PackagedDriver, Repository
from gpurig.resolve.cuda_sources import why_no_cuda_on
from gpurig.resolve.order import agree, at_least, major, newest_first
from gpurig.resolve.repositories import repository_for
from gpurig.resolve.rules import Conflict, Rule, narrow
from gpurig.resolve.site import Site
from gpurig.resolve.target import Choice, Driver
from gpurig.stack import model
from gpurig.versions import numbers, shorten, within

Source = Literal["distro", "repo", "nvidia"]


@dataclass(frozen=True)
class Candidate:
    branch: str
    version: str
    modules: str | None  # None: installed, in a flavour that is not known
    source: Source | None = None  # None: installed, and no source offers it


@dataclass(frozen=True)
class DriverOption:
    site: Site  # with this driver assumed
    driver: Driver | None
    choices: tuple[Choice, ...] = ()


def offered(source: Source, wanted: model.Driver, site: Site) -> list[Candidate]:
    """The branches and flavours that a source can install here, its default first."""
    released = {
        row.branch: row
        for row in sorted(site.catalog.rows(DriverBranch), key=lambda r: newest_first(r.branch))
    }
    flavours = {branch: row.modules for branch, row in released.items()}
    if source == "distro":
        rows = [row for row in site.catalog.rows(PackagedDriver) if site.runs(row.os, row.os_version)]
        rows.sort(key=lambda row: (not row.default, newest_first(row.branch)))
        flavours = {row.branch: row.modules for row in rows if site.platform in row.platforms}
    elif source == "repo":
        repo = repository_for(site.machine.os, site.machine.os_version, site.catalog)
        branches = repo.branches if repo and site.platform in repo.platforms else ()
        flavours = {branch: kinds for branch, kinds in flavours.items() if branch in branches}
    elif "." in wanted.version:
        flavours.setdefault(shorten(wanted.version, 1), ("open", "proprietary"))
    return [
        Candidate(branch, released[branch].latest if branch in released else branch, modules, source)
        for branch, kinds in flavours.items()
        for modules in kinds
    ]


def managed(wanted: model.Driver, site: Site) -> list[DriverOption]:
    """The options when the stack has a [driver] table."""
    if wanted.absent:
        without = left_alone(replace(site, machine=replace(site.machine, driver=None)))
        return [
            DriverOption(
                replace(without.site, machine=site.machine),
                None,
                (Choice("driver", "none", "as the stack asks"),),
            )
        ]
    if site.is_mac:
        if why := why_no_cuda_on(site.machine, site.catalog):
            raise Conflict("the stack has a [driver] table", why)
        choice = Choice("driver", "NVIDIA's web driver", "the one for the host's exact build of macOS")
        return [DriverOption(site, Driver("", None, "proprietary", "web"), (choice,))]
    named = "nvidia" if wanted.archive else wanted.source
    sources: list[Source] = [named] if named else ["distro", "repo"]
    by_source = {source: offered(source, wanted, site) for source in sources}
    candidates = _installed_first([*each for each in by_source.values()], site)
    fact = "; ".join(_has(source, each, site) for source, each in by_source.items() if each)
    if not fact:
        table = Repository if named == "repo" else PackagedDriver
        fact = f"the catalog lists no driver packages for {site.os_name} on {site.platform}"
        fact += f". {site.catalog.how_to_add(table)}"
    if not candidates:
        raise Conflict("the stack has a [driver] table", fact)
    try:
        fitting = narrow(candidates, [*_wishes(wanted), *_card_rules(site), *_fabric_rules(wanted, site)])
    except Conflict as conflict:
        raise conflict.after(fact) from None
    if wanted.version == "auto" and not (
        site.machine.driver and within(site.machine.driver, fitting[0].branch)
    ):
        site.need_cards("a driver")
    return [
        _option(each, wanted, site, _has(each.source, by_source[each.source], site) if each.source else "")
        for each in fitting
    ]


def _has(source: Source, candidates: list[Candidate], site: Site) -> str:
    branches = sorted({candidate.branch for candidate in candidates}, key=numbers)
    if source == "distro":
        return f"{site.os_name} packages the driver branches {', '.join(branches)}"
    where = f"NVIDIA's repository for {site.os_name} has" if source == "repo" else "NVIDIA has runfiles of"
    return f"{where} the branches {branches[0]} to {branches[-1]}"


def _wants_fabric(wanted: model.Driver, site: Site) -> bool:
    return site.machine.nvswitch if wanted.fabric_manager is None else wanted.fabric_manager


def _fabric_rules(wanted: model.Driver, site: Site) -> list[Rule[Candidate]]:
    rule: Rule[Candidate] = Rule(
        "the host needs Fabric Manager",
        lambda c: c.source in (None, "repo") or (c.source, site.machine.os) == ("distro", "ubuntu"),
        lambda c: "only NVIDIA's repository and Ubuntu package it",
    )
    return [rule] * _wants_fabric(wanted, site)


def left_alone(site: Site) -> DriverOption:
    """The driver that CUDA has to live with when the stack does not manage it."""
    if site.is_mac:
        return DriverOption(site, None)
    if installed := _installed(site):
        fact = f"the host has driver {installed.version}, which the stack leaves alone"
        try:
            narrow([installed], _card_rules(site))
        except Conflict as conflict:
            raise conflict.after(fact) from None
        choice = Choice("driver", installed.version, "installed, and left alone by the stack")
        return DriverOption(replace(site, driver=installed.version, driver_fact=fact), None, (choice,))
    if not site.cards:
        return DriverOption(site, None)
    best = narrow(_released(site), _card_rules(site))[0]
    fact = f"the newest driver for {_names(site)} is {best.branch}"
    choice = Choice(
        "driver", "none", f"the stack installs none; the versions here assume one up to date: {fact}"
    )
    return DriverOption(replace(site, driver=best.version, driver_fact=fact), None, (choice,))


def any_fits(site: Site) -> bool:
    """Whether NVIDIA has made one driver for all of these cards."""
    rules = _card_rules(site)
    return any(all(rule.allows(candidate) for rule in rules) for candidate in _released(site))


def _released(site: Site) -> list[Candidate]:
    rows = sorted(site.catalog.rows(DriverBranch), key=lambda row: newest_first(row.branch))
    return [Candidate(row.branch, row.latest, modules) for row in rows for modules in row.modules]


def _installed(site: Site) -> Candidate | None:
    version = site.machine.driver
    if not version or not numbers(version):
        return None
    return Candidate(shorten(version, 1), version, site.machine.driver_modules)


def _installed_first(packaged: list[Candidate], site: Site) -> list[Candidate]:
    if not (installed := _installed(site)):
        return packaged
    same = [replace(item, version=installed.version) for item in packaged if item.branch == installed.branch]
    same.sort(key=lambda item: item.modules != installed.modules)
    return [*(same or [installed]), *(item for item in packaged if item.branch != installed.branch)]


def _wishes(wanted: model.Driver) -> list[Rule[Candidate]]:
    return [
        Rule(
            f"the stack asks for driver {wanted.version}",
            lambda c: wanted.version == "auto" or agree(wanted.version, c.branch if c.source else c.version),
        ),
        Rule(f"the stack asks for {wanted.modules} modules", lambda c: wanted.modules in ("auto", c.modules)),
    ]


def _card_rules(site: Site) -> list[Rule[Candidate]]:
    return [*_rules_of(card, site) for card in site.cards]


def _rules_of(card: Card, site: Site) -> list[Rule[Candidate]]:
    branches = sorted(site.catalog.rows(DriverBranch), key=lambda row: newest_first(row.branch))
    generation = card.architecture
    # Hopper in an Arm machine is Grace Hopper.
    flavours = (
        ("open",) if card.capability == (9, 0) and site.platform == "linux-aarch64" else generation.modules
    )

    def floor(candidate: Candidate) -> str:
        """A branch that the catalog lacks has dropped at least what the one before it dropped."""
        earlier = (row for row in branches if major(row.branch) <= major(candidate.branch))
        return next((row.min_capability for row in earlier), "0.0")

    fact = f"the host has {card}"
    return [
        Rule(
            fact,
            lambda c: at_least(c.branch, generation.min_driver),
            lambda c: f"{generation.name} needs driver {generation.min_driver} or later",
        ),
        Rule(
            fact,
            lambda c: card.capability >= numbers(floor(c)),
            lambda c: f"driver {c.branch} has dropped cards below capability {floor(c)}",
            lambda c: numbers(c.branch),
        ),
        Rule(
            fact,
            lambda c: c.modules is None or c.modules in flavours,
            lambda c: f"{generation.name} works only with the {flavours[0]} kernel modules",
        ),
    ]


def _option(candidate: Candidate, wanted: model.Driver, site: Site, packaged: str) -> DriverOption:
    exact = wanted.version if "." in wanted.version else None
    version = exact or candidate.version
    if wanted.version != "auto":
        reason, fact = "as the stack asks", f"the stack asks for driver {wanted.version}"
    else:
        fact = f"the best driver for this host is {candidate.branch} ({packaged or 'installed'})"
        if site.machine.driver and within(site.machine.driver, candidate.branch):
            reason = "installed, and it still fits"
        elif site.cards:
            reason = f"{packaged}; this one fits {_names(site)}"
        else:
            reason = f"no card decides, and {packaged}"
    assumed = replace(site, driver=version, driver_fact=fact)
    modules: Literal["open", "proprietary"] = "open" if candidate.modules == "open" else "proprietary"
    source: Literal[Source, "installed"] = candidate.source or "installed"
    driver = Driver(candidate.branch, exact, modules, source, version, _wants_fabric(wanted, site))
    if not candidate.source:
        return DriverOption(
            assumed, driver, (Choice("driver", version, "installed by other means, and it fits"),)
        )
    if only := [card.architecture.name for card in site.cards if card.architecture.modules == (modules,)]:
        reason += f"; {only[0]} needs the {modules} modules"
    choice = Choice("driver", f"{exact or candidate.branch}, {modules}", reason)
    return DriverOption(assumed, driver, (choice,))


def _names(site: Site) -> str:
    return " and ".join(dict.fromkeys(card.name for card in site.cards))
