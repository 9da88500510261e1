"""Fits a stack to one machine."""

from gpurig.catalog import tables
from gpurig.resolve.machine import Machine
from gpurig.resolve.nearest import alternatives
from gpurig.resolve.refusal import Refusal
from gpurig.resolve.rules import Conflict
from gpurig.resolve.search import search
from gpurig.resolve.site import Site
from gpurig.resolve.target import Target
from gpurig.stack.model import Stack


def resolve(stack: Stack, machine: Machine, catalog: tables.Catalog | None = None) -> Target:
    """Exact versions with their reasons.

    Raises ImpossibleStack if there are none, and InputError if the answer depends on what the catalog lacks.
    """
    site = Site(stack, machine, catalog or tables.load())
    try:
        return search(site)
    except Conflict as conflict:
        raise Refusal(conflict.chain, [found.change for found in alternatives(site)]) from None
