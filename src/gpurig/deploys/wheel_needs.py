"""Adds the toolkits that installed wheels are really linked to, whatever the catalog expected."""

from dataclasses import replace

from gpurig.deploys.pythons import env_keys
from gpurig.deploys.site import Site
from gpurig.deploys.source_builds import wheels_for
from gpurig.engine.session import Session
from gpurig.errors import ImpossibleStack
from gpurig.report import Finding
from gpurig.resolve.libraries import providers, toolkits_for
from gpurig.resolve.target import Choice, Env


def with_wheel_needs(session: Session, site: Site) -> Site:
    for env in site.target.envs:
        state = site.envs.get(env.name)
        # What an environment that is about to be replaced needs says nothing of the new one.
        if (
            state
            and state.needs
            and env.wanted.cuda != "none"
            and state.key in env_keys(env, wheels_for(site, env))
        ):
            try:
                site = _satisfying(site, env, state.needs)
            except ImpossibleStack as refusal:
                evidence = f"The wheels of env.{env.name} need {', '.join(state.needs)}. {refusal}"
                session.note(Finding("wheel-needs-unmet", "error", evidence, "Pin other versions of them."))
    return site


def _satisfying(site: Site, env: Env, needs: tuple[str, ...]) -> Site:
    target = site.target
    added = toolkits_for(needs, site.stack, site.machine, target)
    toolkits = {toolkit.version: toolkit for toolkit in (*target.toolkits, *added)}
    own_first = sorted(toolkits.values(), key=lambda toolkit: toolkit.version not in site.toolkits_of(env))
    loaded = dict.fromkeys(
        [*site.toolkits_of(env), *(each.version for each in providers(needs, own_first, site.machine))]
    )
    if not added and tuple(loaded) == site.toolkits_of(env):
        return site
    first, *others = loaded
    amended = replace(env, cuda=first, extra_cuda=tuple(others))
    choice = Choice(
        f"env.{env.name} cuda", " and ".join(loaded), f"its wheels are linked to {', '.join(needs)}"
    )
    envs = tuple(amended if each is env else each for each in target.envs)
    return replace(
        site,
        target=replace(
            target, toolkits=tuple(toolkits.values()), envs=envs, choices=(*target.choices, choice)
        ),
    )
