"""How a process is pointed at the libraries of given toolkits."""

from collections.abc import Sequence

from gpurig.deploys.site import Site


def library_path(site: Site, toolkits: Sequence[str]) -> tuple[str, list[str]]:
    """The dynamic loader's variable, and the folders that go first in it."""
    folders = [f"{toolkit}/{part}" for toolkit in toolkits for part in (site.lib, f"extras/CUPTI/{site.lib}")]
    return "DYLD_LIBRARY_PATH" if site.system.is_mac else "LD_LIBRARY_PATH", folders
