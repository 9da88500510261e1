"""Searches drivers, environments and toolkits together for the most preferred answer."""

from collections.abc import Sequence

from gpurig.resolve import drivers, envs, pins, toolkits
from gpurig.resolve.drivers import DriverOption
from gpurig.resolve.envs import Plan
from gpurig.resolve.needs import Need
from gpurig.resolve.rules import Conflict, first
from gpurig.resolve.site import Site
from gpurig.resolve.target import Choice, Target
from gpurig.resolve.toolkits import Provided
from gpurig.versions import numbers

Answer = tuple[tuple[Plan, ...], list[Provided]]


def search(site: Site) -> Target:
    """Raises Conflict where there is no answer."""
    stack = site.stack
    if not stack.driver:
        on_gpu = stack.cuda or any(envs.uses_gpu(name, env, site) for name, env in stack.env.items())
        return _with_driver(drivers.left_alone(site) if on_gpu else DriverOption(site, None), bool(on_gpu))
    options = drivers.managed(stack.driver, site)
    conflicts: dict[tuple[int, ...], Conflict] = {}
    for option in options:
        version = numbers(option.site.driver or "")
        # A newer driver runs all that an older one does.
        if not conflicts or version > max(conflicts):
            try:
                return _with_driver(option, on_gpu=True)
            except Conflict as conflict:
                conflicts[version] = conflict
    raise conflicts[max(conflicts)]


def _with_driver(option: DriverOption, on_gpu: bool) -> Target:
    site = option.site
    plans, provided = _plans_and_toolkits(site)
    chosen = tuple(item.toolkit for item in provided)
    rendered = [pins.render(plan, chosen) for plan in plans]
    choices = [
        *(_card_choices(site) if on_gpu else []),
        *option.choices,
        *(*item.choices for item in provided),
        *([Choice("bazel", site.stack.bazel.version, "as the stack asks")] if site.stack.bazel else []),
        *(*env_choices for _, env_choices in rendered),
    ]
    return Target(option.driver, chosen, site.stack.bazel, tuple(env for env, _ in rendered), tuple(choices))


def _plans_and_toolkits(site: Site) -> Answer:
    options = [envs.plans(name, env, site) for name, env in site.stack.env.items()]
    if len(options) > 1:
        # An environment that fails alone is found first: that keeps the chain short and the search small.
        for plans in options:
            _extend((), [plans], site, {})
    return _extend((), options, site, {}) if options else ((), toolkits.choose_all((), site))


def _extend(
    needs: tuple[Need, ...], rest: Sequence[list[Plan]], site: Site, failed: dict[object, Conflict]
) -> Answer:
    """A plan for each remaining environment, such that one set of toolkits meets all needs."""

    def attempt(plan: Plan) -> Answer:
        together = (*needs, *plan.needs)
        state = len(rest), frozenset(together)
        if state in failed:
            raise failed[state]
        try:
            provided = toolkits.choose_all(together, site)
            later, provided = _extend(together, rest[1:], site, failed) if rest[1:] else ((), provided)
        except Conflict as conflict:
            failed[state] = conflict
            raise
        return (plan, *later), provided

    return first(rest[0], attempt)


def _card_choices(site: Site) -> list[Choice]:
    return [
        *(
            Choice("gpu", c.name, f"{c.architecture.name}, capability {c.architecture.capability}")
            for c in site.cards
        ),
        *(
            Choice("gpu", "unknown", f"nothing was checked against it. {why}", True)
            for why in site.unknown_cards
        ),
    ]
