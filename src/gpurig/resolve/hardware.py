"""What the cards and the driver demand of CUDA and cuDNN, in a toolkit or inside a wheel."""

from collections.abc import Callable
from functools import cache

from gpurig.catalog.gpus import Card
from gpurig.catalog.rows import Cuda, Cudnn
from gpurig.catalog.tables import Catalog
from gpurig.resolve.order import at_least, major
from gpurig.resolve.rules import Rule
from gpurig.resolve.site import Site
from gpurig.versions import numbers, shorten


@cache
def cuda_releases(catalog: Catalog) -> dict[str, list[Cuda]]:
    """The releases of each CUDA version, all oldest first."""
    found: dict[str, list[Cuda]] = {}
    for row in sorted(catalog.rows(Cuda), key=lambda row: numbers(row.release)):
        found.setdefault(shorten(row.release, 2), []).append(row)
    return found


@cache
def cuda_facts(version: str | None, catalog: Catalog) -> Cuda | None:
    """The row of an exact release, or else the first release of that version, which asks for least."""
    rows = cuda_releases(catalog).get(shorten(version or "", 2), [])
    return next((row for row in rows if row.release == version), rows[0] if rows else None)


def cuda_rules[T](site: Site, cuda: Callable[[T], str | None], name: Callable[[T], str]) -> list[Rule[T]]:
    """`cuda` gives a candidate's CUDA version, if it uses one; `name` is how a message calls that CUDA."""

    def limit(item: T, column: str) -> str:
        row = cuda_facts(cuda(item), site.catalog)
        return str(getattr(row, column)) if row else "0"

    def of_card(card: Card) -> list[Rule[T]]:
        generation, fact = card.architecture, f"the host has {card}"
        return [
            Rule(
                fact,
                lambda item: at_least(generation.capability, limit(item, "min_capability")),
                lambda item: f"{name(item)} needs capability {limit(item, 'min_capability')} or more",
                lambda item: numbers(limit(item, "min_capability")),
            ),
            Rule(
                fact,
                lambda item: at_least(cuda(item) or generation.min_cuda, generation.min_cuda),
                lambda item: (
                    f"{name(item)} fails or computes wrongly on {generation.name},"
                    f" which needs CUDA {generation.min_cuda} or later"
                ),
            ),
        ]

    driver: Rule[T] = Rule(
        site.driver_fact,
        lambda item: not site.driver or at_least(site.driver, limit(item, "min_driver")),
        lambda item: f"{name(item)} needs driver {limit(item, 'min_driver')} or later",
        lambda item: numbers(limit(item, "min_driver")),
    )
    return [*(*of_card(card) for card in site.cards), driver]


def cudnn_rules[T](site: Site, cudnn: Callable[[T], str | None], name: Callable[[T], str]) -> list[Rule[T]]:
    def floor(item: T) -> str:
        version = cudnn(item)
        return _cudnn_floor(version, site.catalog) if version else "0"

    def of_card(card: Card) -> list[Rule[T]]:
        generation, fact = card.architecture, f"the host has {card}"
        return [
            Rule(
                fact,
                lambda item: at_least(generation.capability, floor(item)),
                lambda item: f"{name(item)} needs capability {floor(item)} or more",
                lambda item: numbers(floor(item)),
            ),
            Rule(
                fact,
                lambda item: at_least(cudnn(item) or generation.min_cudnn, generation.min_cudnn),
                lambda item: (
                    f"{name(item)} does not run on {generation.name},"
                    f" which needs cuDNN {generation.min_cudnn} or later"
                ),
            ),
        ]

    return [*of_card(card) for card in site.cards]


def cuda_doubts(version: str, site: Site) -> list[str]:
    """Why a CUDA version that the rules allow is still untested on these cards."""
    return [
        f"CUDA {version} is older than {card.name}, which came with {card.architecture.native_cuda}"
        for card in site.cards
        if not at_least(version, card.architecture.native_cuda)
    ]


def below_paired_driver(version: str, site: Site) -> bool:
    row = cuda_facts(version, site.catalog)
    return bool(row and site.driver and not at_least(site.driver, row.driver))


def has_code_for(targets: tuple[str, ...], card: Card) -> bool:
    """A binary for X.Y runs on X.Z where Z >= Y; PTX also runs on later major versions."""
    return any(
        numbers(target) <= card.capability
        and (target.endswith("+PTX") or major(target) == card.capability[0])
        for target in targets
    )


@cache
def _cudnn_floor(version: str, catalog: Catalog) -> str:
    floors: dict[tuple[int, ...], list[str]] = {}
    for row in catalog.rows(Cudnn):
        floors.setdefault(numbers(row.release)[:2], []).append(row.min_capability)
    # A release that the catalog lacks has dropped at least what the one before it dropped.
    earlier = [series for series in floors if series <= (*numbers(version), 0)[:2]]
    return min(floors[max(earlier)], key=numbers) if earlier else "0"
