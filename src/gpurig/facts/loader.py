"""The dynamic loader's cache."""

from dataclasses import dataclass

from gpurig.facts.probe import Probe


@dataclass(frozen=True)
class LoaderProbe(Probe[list[str]]):
    """How the cache disagrees with the libraries in these folders."""

    folders: tuple[str, ...]
    about = "the loader's cache"
    function = "probe_loader"

    def read(self, output: str) -> list[str]:
        return sorted(output.splitlines())
