"""Chooses an environment's Python."""

from collections.abc import Collection
from datetime import timedelta

from gpurig.catalog.rows import Python
from gpurig.resolve.order import agree, at_least, newest_first
from gpurig.resolve.rules import Conflict
from gpurig.resolve.site import Site
from gpurig.resolve.target import Choice
from gpurig.stack import model
from gpurig.versions import numbers, shorten, within

# Not the newest: this is the Python for which most packages have wheels.
DEFAULT_PYTHON = "3.12"
# How long wheels take to appear for a new Python.
_SETTLING = timedelta(days=180)


def candidates(name: str, env: model.Env, site: Site) -> list[str]:
    """The Pythons that the environment may have, best first."""
    if "." in env.python:
        return [shorten(env.python, 2)]
    rows = sorted(
        (row for row in site.catalog.rows(Python) if site.platform in row.platforms),
        key=lambda row: (
            bool(env.as_of and row.released + _SETTLING > env.as_of),
            numbers(row.version) if not at_least(DEFAULT_PYTHON, row.version) else newest_first(row.version),
        ),
    )
    versions = [row.version for row in rows if not env.as_of or row.released <= env.as_of]
    if kept := installed(name, site):
        versions.insert(0, kept)
    if fitting := [version for version in dict.fromkeys(versions) if within(version, env.python)]:
        return fitting
    when = f" as of {env.as_of}" if env.as_of else ""
    raise Conflict(f"the catalog has no Python ({env.python}) for env.{name} on {site.platform}{when}")


def installed(name: str, site: Site) -> str | None:
    present = site.machine.envs.get(name)
    return shorten(present.python, 2) if present and numbers(present.python) else None


def explain(name: str, env: model.Env, version: str, untested_by: Collection[str], site: Site) -> Choice:
    doubts = [f"{package} was never tested with it" for package in untested_by]
    if "." in env.python:
        reason = "as the stack asks"
        if not any(agree(row.version, version) for row in site.catalog.rows(Python)):
            doubts.append("the catalog lacks this version")
    elif version == installed(name, site):
        reason = "installed, and it still fits"
    elif version == DEFAULT_PYTHON:
        reason = "the default"
    else:
        reason = f"the nearest to the default, {DEFAULT_PYTHON}, that suits the packages"
        reason += f" as of {env.as_of}" if env.as_of else ""
    value = env.python if "." in env.python else version
    return Choice(f"env.{name} python", value, "; ".join([reason, *doubts]), bool(doubts))
