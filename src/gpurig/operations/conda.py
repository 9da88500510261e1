"""The recipe for a tree of conda packages."""

from collections.abc import Iterable

from gpurig.operations.trees import Recipe
from gpurig.script import call, lines
from gpurig.sources.conda import Channel
from gpurig.sources.download import Download


def conda_recipe(channel: Channel, packages: Iterable[Download], cache: str, then: str = "") -> Recipe:
    micromamba, files = channel.micromamba(), tuple(packages)
    pairs = [*(file.sha256, file.name) for file in files]
    return Recipe(lines(call("conda_install", cache, micromamba.sha256, *pairs), then), files, (micromamba,))
