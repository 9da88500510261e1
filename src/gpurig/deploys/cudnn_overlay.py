"""cuDNN inside a toolkit: its headers, its libraries and their links, and nothing of any other version."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from gpurig.deploys.site import Site
from gpurig.engine.session import Session
from gpurig.engine.steps import Resource
from gpurig.facts.probe import Probe
from gpurig.facts.receipts import Receipt
from gpurig.facts.toolkits import CudnnFile, CudnnProbe, CudnnState
from gpurig.operations.conda import conda_recipe
from gpurig.operations.downloads import tools_for
from gpurig.operations.trees import Recipe, Tree, key_of
from gpurig.resolve.target import Archive, Cudnn, Toolkit
from gpurig.script import call
from gpurig.sources import controller, nvidia
from gpurig.sources.download import Download
from gpurig.sources.pins import Pins
from gpurig.versions import numbers, shorten, within


def resources(site: Site) -> Iterator[Resource]:
    for toolkit in site.target.toolkits:
        if toolkit.cudnn:
            yield _cudnn(site, toolkit, toolkit.cudnn)


def key_for(toolkit: Toolkit, cudnn: Cudnn) -> str:
    if isinstance(cudnn.origin, Archive):
        return key_of("cudnn", cudnn.origin.sha256 or controller.as_download(cudnn.origin).sha256)
    return key_of("cudnn", cudnn.origin, shorten(cudnn.version, 3), toolkit.version)


def _cudnn(site: Site, toolkit: Toolkit, cudnn: Cudnn) -> CudnnIn:
    if isinstance(cudnn.origin, Archive):
        file = controller.as_download(nvidia.mirrored(cudnn.origin, site.stack.mirrors.nvidia))
        name, needs = file.name, tools_for(file)
        recipe = partial(_from_archive, site, file)
    else:
        name, needs = "conda-forge", ("curl",)
        recipe = partial(_from_conda, site, toolkit, cudnn)
    library = "lib/libcudnn.dylib" if site.system.is_mac else "lib64/libcudnn.so"
    return CudnnIn(
        path=site.path_of(toolkit),
        label=f"cuDNN {cudnn.version} from {name}",
        key=key_for(toolkit, cudnn),
        owner=site.owner_of(toolkit),
        cache=site.cache,
        recipe=recipe,
        pins=site.pins(f"{site.path_of(toolkit)}/{library}"),
        needs=needs,
        licence=nvidia.CUDNN_LICENCE,
        version=shorten(cudnn.version, 3),
        origin=name,
        library=library,
    )


def _from_archive(site: Site, file: Download, pins: Pins | None) -> Recipe:
    return Recipe(call("unpack", site.cached(file), file.name) + ' "$stage"', (file,))


def _from_conda(site: Site, toolkit: Toolkit, cudnn: Cudnn, pins: Pins | None) -> Recipe:
    cuda = "cuda-version" if numbers(toolkit.version) >= (12,) else "cudatoolkit"
    conda = site.conda(pins)
    packages = conda.solve(f"cudnn={cudnn.version}", f"{cuda}={toolkit.version}")
    return conda_recipe(conda, [file for file in packages if "cudnn" in file.name], site.cache)


@dataclass(frozen=True, kw_only=True)
class CudnnIn(Tree):
    """Like a tree, but laid over the toolkit at `path`, which need not be ours."""

    version: str
    origin: str
    library: str

    receipt_folder = ".gpurig-cudnn"

    @property
    def name(self) -> str:
        return f"{self.path}/{self.library}"

    def probes(self) -> list[Probe[Any]]:
        return [*super().probes(), CudnnProbe(self.path, user=self.owner.user)]

    def difference(self, session: Session, receipt: Receipt) -> tuple[str, str] | None:
        state = session.observe(self.probes()[-1])
        if any(change.resource == self.path and change.action != "repair" for change in session.earlier):
            return "install", "its toolkit is new"
        if receipt.ours:
            return super().difference(session, receipt) or self._strays(state)
        return self._hand_installed(state)

    def script(self, header: str, recipe: Recipe) -> str:
        return call(
            "install_cudnn", self.path, header, self.owner.backups, self.version, self.origin, recipe.script
        )

    def _strays(self, state: CudnnState) -> tuple[str, str] | None:
        strays = [file.name for file in state.files if not file.in_receipt]
        return ("repair", f"{', '.join(strays[:3])} belongs to another cuDNN") if strays else None

    def _hand_installed(self, state: CudnnState) -> tuple[str, str] | None:
        if not state.files:
            return "install", "it is not installed"
        if not state.version or not within(state.version, self.version):
            return "replace", f"cuDNN {state.version or 'without its header'} is there, and is backed up"
        fault = chain_fault(state.files, state.version)
        return ("repair", fault) if fault else None


def chain_fault(files: Sequence[CudnnFile], version: str) -> str | None:
    """What is wrong with a cuDNN that someone else installed, if anything."""
    by_name = {file.name: file for file in files}
    if hidden := [file.name for file in files if not file.readable_by_all]:
        return f"{hidden[0]} is not readable by all"
    if any(name.endswith(".dylib") for name in by_name):
        names = (f"libcudnn.{numbers(version)[0]}.dylib", "libcudnn.dylib")
        return next((f"{name} is missing" for name in names if name not in by_name), None)
    for stem in sorted({"libcudnn", *(name.partition(".so")[0] for name in by_name if ".so" in name)}):
        real = f"{stem}.so.{version}"
        links = (f"{stem}.so.{numbers(version)[0]}", f"{stem}.so")
        if real not in by_name or by_name[real].link:
            return f"{real} is missing"
        for name in links:
            if name not in by_name:
                return f"{name} is missing"
            if (target := by_name[name].link) is None:
                return f"{name} is a copy, not a link"
            if target.rpartition("/")[2] not in {real, links[0]} - {name}:
                return f"{name} leads to {target}"
        if others := [
            name for name in by_name if re.match(rf"{stem}\.so\.", name) and name not in (real, *links)
        ]:
            return f"{others[0]} belongs to another cuDNN"
    return None
