"""Whether each toolkit, its cuDNN and its compiler work, and suit the cards and the driver."""

import re
from collections.abc import Iterator, Sequence

from gpurig.checks.diagnoses import links
from gpurig.checks.picture import INSTALLER_LOG, Picture
from gpurig.facts.receipts import Receipt
from gpurig.inspection.installs import Install
from gpurig.inspection.libraries import Loader
from gpurig.report import APPLY, Finding, Severity
from gpurig.resolve.hardware import cuda_facts, cuda_rules, cudnn_rules
from gpurig.resolve.order import agree, at_least, major
from gpurig.resolve.rules import Rule
from gpurig.resolve.site import Site
from gpurig.script import call


def findings(picture: Picture) -> Iterator[Finding]:
    site, loader, toolkits = picture.base.site, picture.loader, picture.installs.toolkits
    for toolkit in toolkits:
        # One that nobody gets by default harms only those who ask for it.
        severity: Severity = "error" if toolkit is picture.toolkit else "warning"
        yield from _files(picture, toolkit)
        yield from nvcc(toolkit)
        # For the oldest toolkits, gpurig can get no compiler, and installs them for their libraries.
        yield from compiler(toolkit, site, "warning" if toolkit.managed else severity)
        yield from cudnn(toolkit, loader)
        if toolkit.version:
            yield from fit(
                toolkit.version, toolkit.cudnn, str(toolkit), site, severity, any_driver=toolkit.compat
            )
    managed = [t.libraries for t in toolkits if t.libraries and picture.receipts[t.path][1].ours]
    for folder in loader.distinct:
        yield from links.findings(folder, picture.login.home, cudnn_managed=folder.path in managed)
    yield from _default_link(picture)
    yield from _cache(picture)
    if picture.toolkit:
        yield from _reach(picture, picture.toolkit)
        yield from shadowed_cudnn(picture.toolkit, loader, picture.variables.folders("LD_LIBRARY_PATH"))
    yield from _installers(picture)


def method(toolkit: Install, picture: Picture) -> str:
    if toolkit.managed:
        return "gpurig"
    return "packages" if _package_of(toolkit, picture) else "runfile" if toolkit.runfile else "by hand"


def _package_of(toolkit: Install, picture: Picture) -> str | None:
    name = (
        "nvidia-cuda-toolkit" if toolkit.path == "/usr" else f"cuda-nvcc-{toolkit.version.replace('.', '-')}"
    )
    return (
        name
        if name in picture.packages and toolkit.path in ("/usr", f"/usr/local/cuda-{toolkit.version}")
        else None
    )


def changed(path: str, receipt: Receipt, severity: Severity = "error") -> Iterator[Finding]:
    if receipt.drift:
        evidence = f"{receipt.label} in {path} is not as gpurig installed it: {receipt.drift}."
        yield Finding("files-changed", severity, evidence, APPLY)


def _files(picture: Picture, toolkit: Install) -> Iterator[Finding]:
    for receipt in picture.receipts[toolkit.path]:
        yield from changed(toolkit.path, receipt)
    if toolkit.runfile and (package := _package_of(toolkit, picture)):
        evidence = f"{toolkit} was installed by NVIDIA's runfile, and also by packages such as {package}."
        fix = "Run its bin/cuda-uninstaller, then install the packages again."
        yield Finding("toolkit-mixed-methods", "warning", evidence, fix)


def nvcc(toolkit: Install) -> Iterator[Finding]:
    fix = APPLY if toolkit.managed else "Install that toolkit again."
    named = re.search(r"cuda-(\d+\.\d+)$", toolkit.path.lower())
    if toolkit.nvcc == "":
        yield Finding(
            "nvcc-fails", "error", f"{toolkit.path}/bin/nvcc -V does not run, or names no release.", fix
        )
    elif toolkit.nvcc and named and named[1] != toolkit.nvcc:
        yield Finding("nvcc-wrong-version", "error", f"The nvcc in {toolkit.path} is {toolkit.nvcc}.", fix)


def compiler(toolkit: Install, site: Site, severity: Severity) -> Iterator[Finding]:
    # A distribution's nvcc is a script that brings its own compiler, and a Mac's takes clang.
    if not toolkit.nvcc or not toolkit.libraries or site.is_mac:
        return
    facts = cuda_facts(toolkit.version, site.catalog)
    if not toolkit.compiler:
        evidence = f"{toolkit} has nvcc, and the host has no gcc for it to call."
        yield Finding("compiler-missing", "warning", evidence, "Install g++.")
    elif (limit := toolkit.max_gcc or (facts and facts.max_gcc)) and not at_least(limit, toolkit.compiler[0]):
        version, path = toolkit.compiler
        yield Finding(
            "compiler-too-new",
            # Only its own header tells that nobody has lifted the limit.
            severity if toolkit.max_gcc else "warning",
            f"The nvcc of {toolkit} accepts gcc up to {limit}, and would call {path}, which is {version}.",
            f"Install g++-{limit}, and link it and gcc-{limit} into {toolkit.path}/bin as g++ and gcc.",
        )


def _objections(rules: Sequence[Rule[str]], version: str) -> dict[str, str]:
    return {
        rule.fact: rule.objection(version) for rule in rules if rule.objection and not rule.allows(version)
    }


def fit(
    cuda: str, cudnn: str | None, called: str, site: Site, severity: Severity, *, any_driver: bool = False
) -> Iterator[Finding]:
    """Whether a CUDA and a cuDNN, in a toolkit or in wheels, run on this driver and these cards."""
    objections = _objections(cuda_rules(site, str, lambda version: f"CUDA {version}"), cuda)
    if (too_old := objections.pop(site.driver_fact, None)) and site.gpus and not any_driver:
        evidence = f"{called} cannot run: {site.driver_fact}, and {too_old}."
        yield Finding("driver-too-old", severity, evidence, "Upgrade the driver, or take an older CUDA.")
    if cudnn:
        objections = (
            _objections(cudnn_rules(site, str, lambda version: f"cuDNN {version}"), cudnn) | objections
        )
    for fact, objection in objections.items():
        yield Finding(
            "gpu-unsupported",
            # A card for the display often sits beside those that compute.
            severity if len(objections) == len(site.cards) else "warning",
            f"{called} cannot use a card: {fact}, and {objection}.",
            "Take a version that supports it. `gpurig resolve` names one.",
        )


def cudnn(toolkit: Install, loader: Loader) -> Iterator[Finding]:
    """Whether its header and its library are of one version."""
    folder = loader.folders.get(toolkit.libraries or "")
    # On macOS the libraries have other names, and none is listed.
    if not folder or not toolkit.cudnn or not (folder.libraries or folder.dangling):
        return
    soname, fix = f"libcudnn.so.{major(toolkit.cudnn)}", "Install one cuDNN's headers and libraries together."
    library = folder.libraries.get("libcudnn.so") or folder.libraries.get(soname)
    others = [each for name, each in folder.libraries.items() if name.startswith("libcudnn.so.")]
    if (library := library or next(iter(others), None)) is None:
        if not any(name.startswith("libcudnn.so") for name in folder.dangling):
            evidence = f"{toolkit.path} has the headers of cuDNN {toolkit.cudnn}, and no libcudnn.so."
            yield Finding("cudnn-library-missing", "error", evidence, fix)
    elif library.version and not agree(library.version, toolkit.cudnn):
        evidence = (
            f"In {toolkit.path}, cuDNN's header says {toolkit.cudnn}, and the library is {library.file}."
        )
        yield Finding("cudnn-header-differs", "error", evidence, fix)
    elif "libcudnn.so" not in (*folder.libraries, *folder.dangling):
        evidence = f"{folder.path} has no libcudnn.so, so nothing can be linked with -lcudnn."
        fix = f"In {folder.path}, run `{call('ln', '-s', soname, 'libcudnn.so')}`."
        yield Finding("library-link-missing", "warning", evidence, fix)


def shadowed_cudnn(toolkit: Install, loader: Loader, path: Sequence[str]) -> Iterator[Finding]:
    if not toolkit.cudnn or not toolkit.libraries:
        return
    soname = f"libcudnn.so.{major(toolkit.cudnn)}"
    own, loaded = loader.on_path(soname, [toolkit.libraries]), loader.find(soname, path)
    if own and loaded and not agree(loaded[1].version, own[1].version):
        by = "LD_LIBRARY_PATH" if loader.on_path(soname, path) else "the loader's cache"
        evidence = f"{toolkit.path} has cuDNN {own[1].version}, but {by} gives programs {loaded[1].file}."
        fix = f"Remove that one, or put {toolkit.libraries} first in LD_LIBRARY_PATH."
        yield Finding("cudnn-shadowed", "error", evidence, fix)


def _default_link(picture: Picture) -> Iterator[Finding]:
    toolkits, dangling = picture.installs.toolkits, dict(picture.installs.dangling)
    families: dict[str, list[Install]] = {}
    for toolkit in toolkits:
        families.setdefault(f"{toolkit.path.rpartition('/')[0]}/cuda", []).append(toolkit)

    def fix(link: str) -> str:
        family = families.get(link, [])
        if any(toolkit.managed for toolkit in family):
            return APPLY
        return f"Run `{call('ln', '-sfn', family[-1].path, link)}`." if family else "Remove the link."

    for link, target in dangling.items():
        evidence = f"{link} leads to {target}, which does not exist."
        yield Finding(
            "cuda-link-dangling", "error" if link.endswith("/cuda") else "warning", evidence, fix(link)
        )
    for link, family in families.items():
        expected = link == "/usr/local/cuda" or any(toolkit.managed for toolkit in family)
        if expected and link not in dangling and link not in picture.installs.links:
            evidence = f"There is no {link}, where builds look for {family[-1]}."
            yield Finding("cuda-link-missing", "warning", evidence, fix(link))


def _cache(picture: Picture) -> Iterator[Finding]:
    loader, cache = picture.loader, picture.loader.cache
    configured = [loader.folders[path] for path in cache.configured]
    stale = [
        f"{folder.path}/{name} is not in it"
        for folder in configured
        for name in sorted(folder.sonames & folder.libraries.keys())
        if name not in cache.paths
    ]
    gone = [
        f"{path} is in it, but gone"
        for name, path in cache.paths.items()
        if not loader.find(name) and not loader.has_broken_link(name)
    ]
    if stale or gone:
        evidence = f"The loader's cache is out of date: {(stale or gone)[0]}."
        yield Finding("loader-cache-stale", "error" if stale else "warning", evidence, "Run `sudo ldconfig`.")


def _reach(picture: Picture, toolkit: Install) -> Iterator[Finding]:
    loader, folder = picture.loader, picture.loader.folders.get(toolkit.libraries or "")
    searched = [
        *picture.variables.folders("LD_LIBRARY_PATH"),
        *loader.cache.configured,
        *loader.cache.folders,
    ]
    if folder and folder.libraries and folder.real not in [loader.folders[path].real for path in searched]:
        evidence = (
            f"{folder.path} is neither in ld.so.conf nor in the LD_LIBRARY_PATH of {picture.login.user}."
        )
        yield Finding("toolkit-not-on-loader-path", "warning", evidence, "Add it to one of them.")


def _installers(picture: Picture) -> Iterator[Finding]:
    if metas := [name for name in picture.packages if re.fullmatch(r"cuda(-runtime)?(-\d+-\d+)?", name)]:
        evidence = (
            f"The metapackage {min(metas)} is installed. It brings a driver, and its upgrades replace yours."
        )
        fix = "Keep the driver's packages and cuda-toolkit-X-Y, and remove the metapackage."
        yield Finding("cuda-metapackage", "warning", evidence, fix)
    if (owner := picture.installer_log_owner) and owner != picture.login.user:
        evidence = f"{INSTALLER_LOG} belongs to {owner}. NVIDIA's runfile crashes on it for any other user."
        yield Finding("installer-log-in-the-way", "warning", evidence, f"Run `sudo rm {INSTALLER_LOG}`.")
