"""CUDA toolkits side by side, the `cuda` link, and their entry in the loader's configuration."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from gpurig.deploys.compilers import host_compiler
from gpurig.deploys.cuda_packages import PackagedToolkit
from gpurig.deploys.loader_entry import LOADER_ENTRY, LoaderEntry
from gpurig.deploys.site import ROOT, Site
from gpurig.engine.session import Session, current
from gpurig.engine.steps import Resource, Step
from gpurig.errors import ImpossibleStack
from gpurig.facts.toolkits import ToolkitProbe
from gpurig.operations.conda import conda_recipe
from gpurig.operations.downloads import tools_for
from gpurig.operations.files import Link
from gpurig.operations.loader import LoaderCache
from gpurig.operations.packages import Needs
from gpurig.operations.trees import Recipe, Tree, key_of
from gpurig.report import Finding
from gpurig.resolve.target import Archive, Toolkit
from gpurig.script import call, in_lanes, lines
from gpurig.sources import controller, nvidia
from gpurig.sources.conda import package_name
from gpurig.sources.download import Download
from gpurig.sources.pins import Pins
from gpurig.versions import numbers, within

_CONDA_TOOLKIT = (
    "cuda-nvcc-impl",
    "cuda-cudart-dev",
    "cuda-libraries-dev",
    "cuda-cupti-dev",
    "cuda-nvml-dev",
    "cuda-nvtx",
    "cuda-nvtx-dev",
    "cuda-cuobjdump",
    "cuda-nvdisasm",
    "cuda-nvprune",
)
# The toolkit's lib64 goes on the loader's path, so conda's own libstdc++, libudev and the like stay out.
_NVIDIAS_OWN = ("cuda", "libcu", "libnpp", "libnv", "nsight", "gds")


def resources(site: Site) -> Iterator[Resource]:
    for toolkit in site.target.toolkits:
        yield _toolkit(site, toolkit)
        yield from _compiler(site, toolkit) if _has_nvcc(toolkit) else ()
    # On a Mac, NVIDIA's installer owns /usr/local/cuda.
    if site.target.toolkits and not site.system.is_mac:
        first = site.target.toolkits[0]
        if site.path_of(first) != f"{site.prefix}/cuda":
            yield Link(f"{site.prefix}/cuda", site.path_of(first), site.owner)


def _compiler(site: Site, toolkit: Toolkit) -> Iterator[Resource]:
    listed = next((each for each in site.stack.cuda if within(each.version, toolkit.version)), None)
    wanted = listed.compiler if listed else None
    # An archive of the user's may be for a host that can download nothing.
    usual = toolkit.origin != "existing" and not (listed and listed.archive and not toolkit.samples)
    compiler = host_compiler(site, toolkit)
    if compiler.too_new or not (compiler.is_default or (usual if wanted is None else wanted)):
        if wanted is not False:
            evidence = (
                f"The host's gcc is too new: CUDA {toolkit.version} takes none after {toolkit.max_gcc}."
            )
            fix = (
                "Install an older one, for nvcc -ccbin."
                if compiler.too_new
                else "Set compiler = true for it."
            )
            current().note(Finding("compiler-too-new", "warning", evidence, fix))
        yield Needs(("g++",))
        return
    yield from compiler.resources
    if not compiler.is_default:
        # nvcc looks in this folder first. Links in bin would change the gcc of all who load the profile.
        for name, target in (("gcc", compiler.gcc), ("g++", compiler.gxx)):
            yield Link(f"{site.path_of(toolkit)}/nvvm/bin/{name}", target, site.owner_of(toolkit))


def loader(site: Site) -> Iterator[Resource]:
    if site.system_wide and site.target.toolkits:
        toolkits = [site.path_of(toolkit) for toolkit in site.target.toolkits]
        folders = tuple(f"{path}/lib64" for path in toolkits)
        yield LoaderEntry(LOADER_ENTRY, ROOT, site.prefix, folders)
        yield LoaderCache(folders, follows=(*toolkits, LOADER_ENTRY))
    elif site.privileged and not site.system_wide and not site.system.is_mac:
        # The prefix can have an entry from a time when it was trusted, or when the stack asked for one.
        yield LoaderEntry(LOADER_ENTRY, ROOT, site.prefix, ())
        yield LoaderCache((), follows=(LOADER_ENTRY,))


@dataclass(frozen=True)
class ExistingToolkit(Resource):
    """A toolkit that was there before. It is checked, and never changed."""

    path: str
    version: str
    user: str  # who runs its nvcc; not root, since the toolkit may be anyone's

    def probes(self) -> list[ToolkitProbe]:
        return [ToolkitProbe(self.path, user=self.user)]

    def steps(self, session: Session) -> list[Step]:
        found = session.observe(self.probes()[0])
        if not found or found.version != self.version:
            there = f"CUDA {found.version}" if found else "no toolkit with a working nvcc"
            raise ImpossibleStack(
                f"The stack expects CUDA {self.version} at {self.path}, but there is {there}."
            )
        return []


@dataclass(frozen=True, kw_only=True)
class MacToolkit(Tree):
    """NVIDIA's installer cannot be pointed at a stage, so this tree is written in its place."""

    installer: tuple[str, str, str]

    def script(self, header: str, recipe: Recipe) -> str:
        return call("mac_cuda_install", self.path, header, self.owner.backups, recipe.script, *self.installer)


def _has_nvcc(toolkit: Toolkit) -> bool:
    if toolkit.components:
        return any("nvcc" in name for name in toolkit.components)
    return toolkit.origin != "conda-forge" or numbers(toolkit.version) >= (12,)


def _toolkit(site: Site, toolkit: Toolkit) -> Resource:
    path, origin = site.path_of(toolkit), toolkit.origin
    if origin == "existing":
        return ExistingToolkit(path, toolkit.version, site.login.user)
    if origin == "repo":
        return PackagedToolkit(site, toolkit)
    tree, mends = partial(site.tree, path, licence=nvidia.CUDA_LICENCE), _mends(site, toolkit)
    if isinstance(origin, Archive):
        file = controller.as_download(nvidia.mirrored(origin, site.stack.mirrors.nvidia))
        label, key = (
            f"CUDA {toolkit.release} from {file.name}",
            key_of(
                "cuda",
                file.sha256,
                toolkit.version,
                bool(toolkit.cudnn),
                *["samples"] * _brings_samples(toolkit),
                *mends,
            ),
        )
        if site.system.is_mac:
            recipe = partial(_from_archive, site, toolkit, file)
            return MacToolkit(
                path,
                label,
                key,
                ROOT,
                site.cache,
                recipe,
                site.pins(path),
                licence=nvidia.CUDA_LICENCE,
                installer=(site.cached(file), file.name, toolkit.version),
            )
        return tree(label, key, partial(_from_archive, site, toolkit, file), needs=tools_for(file))
    if origin == "conda-forge":
        label, key = (
            f"CUDA {toolkit.release} from conda-forge",
            key_of(origin, toolkit.version, toolkit.components, *mends),
        )
        return tree(label, key, partial(_from_conda, site, toolkit), needs=("curl",))
    label, key = (
        f"CUDA {toolkit.release} from NVIDIA",
        key_of(origin, toolkit.release, toolkit.components, *mends),
    )
    return tree(label, key, partial(_from_manifest, site, toolkit), needs=("curl", "xz"))


def _from_archive(site: Site, toolkit: Toolkit, file: Download, pins: Pins | None) -> Recipe:
    arguments = (site.cached(file), file.name, toolkit.version, "without cuDNN" if toolkit.cudnn else "")
    unpack = call("cuda_from_archive", *arguments, *["--samples"] * _brings_samples(toolkit))
    return Recipe(lines(unpack, *_mends(site, toolkit)), (file,))


def _mends(site: Site, toolkit: Toolkit) -> list[str]:
    clashing = (2, 41) if numbers(toolkit.version) < (13,) else (2, 42)
    return ["cuda_agree_with_glibc"] * (_has_nvcc(toolkit) and numbers(site.system.glibc or "0") >= clashing)


def _brings_samples(toolkit: Toolkit) -> bool:
    return toolkit.samples and numbers(toolkit.version) <= (11, 5)


def _from_manifest(site: Site, toolkit: Toolkit, pins: Pins | None) -> Recipe:
    files = nvidia.toolkit_archives(
        toolkit.release, site.system.arch, toolkit.components, site.stack.mirrors.nvidia
    )
    # xz uses one core, so several archives are unpacked at once.
    parts = [call("cuda_part", site.cached(file), file.name) for file in sorted(files, key=lambda f: -f.size)]
    return Recipe(lines(in_lanes(parts), "cuda_merge_parts", _finish(site, toolkit)), files)


def _from_conda(site: Site, toolkit: Toolkit, pins: Pins | None) -> Recipe:
    if numbers(toolkit.version) >= (12,):
        specs = (f"cuda-version={toolkit.version}", *(toolkit.components or _CONDA_TOOLKIT))
    else:
        specs = (f"cudatoolkit={toolkit.version}",)
    conda = site.conda(pins)
    packages = [file for file in conda.solve(*specs) if package_name(file).startswith(_NVIDIAS_OWN)]
    return conda_recipe(conda, packages, site.cache, then=_finish(site, toolkit))


def _finish(site: Site, toolkit: Toolkit) -> str:
    check = call("cuda_is", toolkit.version, "the toolkit") if _has_nvcc(toolkit) else ""
    return lines(call("cuda_layout", site.system.arch), *_mends(site, toolkit), check)
