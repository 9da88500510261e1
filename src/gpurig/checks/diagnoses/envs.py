"""Why a Python environment cannot use the GPU, or cannot start."""

from collections.abc import Iterator, Sequence

from gpurig.catalog.rows import Release
from gpurig.catalog.wheels import family
from gpurig.checks.diagnoses import toolkits, wheels
from gpurig.checks.diagnoses.wheels import Demand, Framework
from gpurig.checks.picture import Base
from gpurig.inspection.libraries import Loader, stem_of
from gpurig.inspection.pythons import PythonEnv
from gpurig.inspection.startup import Variables
from gpurig.report import APPLY, Finding, Severity
from gpurig.resolve.hardware import has_code_for
from gpurig.resolve.needs import CudnnRange
from gpurig.resolve.order import at_least
from gpurig.resolve.site import Site
from gpurig.versions import shorten


def findings(env: PythonEnv, base: Base, loader: Loader, variables: Variables) -> Iterator[Finding]:
    site, active = base.site, variables.after(env.activation)
    frameworks, demands = wheels.frameworks(env, site), wheels.demands(env, site)
    # Another user may have set any path, so for theirs it is enough that the host has a library.
    path = active.folders("LD_LIBRARY_PATH") if env.own else list(loader.folders)
    if env.lost_interpreter:
        evidence = f"The Python of {env.path} was {env.lost_interpreter}, which is gone."
        fix = APPLY if env.managed else f"Install Python {env.python} again, or make the environment anew."
        yield Finding("env-python-missing", "error" if frameworks else "warning", evidence, fix)
    yield from _doubles(env, frameworks)
    yield from _addons(env, frameworks, site)
    yield from _unmet(env, demands, loader, path)
    yield from _disagreement(env, demands)
    if env.own and not env.selects_libraries:
        yield from _hidden(env, loader, active)
    for framework in frameworks:
        yield from _cudnn(env, framework, loader, path)
        yield from _cards(env, framework, site)
        yield from _processor(env, framework, base)
    if env.torch_cuda:
        called = f"PyTorch in {env.path}"
        cudnn = wheels.brought(env, "libcudnn")
        yield from toolkits.fit(shorten(env.torch_cuda, 2), cudnn, called, site, "error")
    elif env.torch_cuda == "" and base.cards and not env.managed:
        evidence = f"torch {env.packages.get('torch', '')} in {env.path} has no CUDA, and the host has a GPU."
        yield Finding(
            "framework-cpu-only", "warning", evidence, "If it should use the GPU, install a CUDA build."
        )


def _doubles(env: PythonEnv, frameworks: Sequence[Framework]) -> Iterator[Finding]:
    for name in dict.fromkeys(family(framework.name) for framework in frameworks):
        same = list(dict.fromkeys(each for each in env.distributions if family(each.name) == name))
        if len(same) > 1:
            listing = " and ".join(f"{each.name} {each.version or 'from a checkout'}" for each in same)
            yield Finding(
                "framework-installed-twice",
                # From 2.1, the two packages of one TensorFlow release hold the same files.
                "warning"
                if len({each.version for each in same}) == 1 and at_least(same[0].version, "2.1")
                else "error",
                f"{env.path} has {listing}. They overwrite or hide each other.",
                "Uninstall both, and install the one that is meant. Give add-ons to pip with --no-deps.",
            )


def _addons(env: PythonEnv, frameworks: Sequence[Framework], site: Site) -> Iterator[Finding]:
    for addon in frameworks:
        releases = (row for row in site.catalog.rows(Release) if row.package == addon.name)
        needs = next((row.needs for row in releases if row.version == addon.version.partition("+")[0]), None)
        for host in (each for each in frameworks if needs and family(each.name) == family(needs.name)):
            version = wheels.parsed(host.version)
            # A build from source has a version such as 1.0.0a0, which says little.
            if (
                needs
                and version
                and not version.is_prerelease
                and version.base_version not in needs.specifier
            ):
                evidence = f"{addon} in {env.path} was built for {needs}, and the environment has {host}."
                fix = f"Install the {addon.name} that was made for {host}."
                yield Finding("addon-mismatch", "warning" if env.managed else "error", evidence, fix)


def _unmet(
    env: PythonEnv, demands: Sequence[Demand], loader: Loader, path: Sequence[str]
) -> Iterator[Finding]:
    unmet = [demand for demand in demands if not demand.found and not loader.find(demand.soname, path)]
    unmet = [demand for demand in unmet if not loader.has_broken_link(demand.soname)]
    for package in dict.fromkeys(demand.by for demand in unmet):
        own = [demand for demand in unmet if demand.by == package]
        names = [demand.soname for demand in own]
        # It may need others that its shell does provide, and then it is not lost.
        vital = own[0].vital and (
            own[0].of_framework or len(own) == sum(each.by == package for each in demands)
        )
        similar = {
            name
            for folder in loader.distinct
            for name in folder.sonames - set(names)
            if stem_of(name) in map(stem_of, names)
        }
        evidence = f"{package} in {env.path} needs {', '.join(names)}, which the loader does not find."
        evidence += f" The host has {', '.join(sorted(similar))}." * bool(similar)
        if elsewhere := loader.on_path(names[0], loader.folders):
            fix = f"Add {elsewhere[0].path} to LD_LIBRARY_PATH in {env.path}/bin/activate."
        else:
            fix = (
                "Install the CUDA or cuDNN of that version beside the others. A link to another will not do."
            )
        yield Finding("wheel-needs-unmet", "error" if vital else "warning", evidence, fix)


def _disagreement(env: PythonEnv, demands: Sequence[Demand]) -> Iterator[Finding]:
    runtimes = {
        demand.soname: demand.by
        for demand in demands
        if demand.of_framework and stem_of(demand.soname) == "libcudart"
    }
    if len(runtimes) > 1:
        listing = ", and ".join(f"{package} for {soname}" for soname, package in sorted(runtimes.items()))
        evidence = f"The wheels in {env.path} were built for different CUDAs: {listing}."
        yield Finding("wheels-disagree", "warning", evidence, "Pin versions of them that share one CUDA.")


def _hidden(env: PythonEnv, loader: Loader, variables: Variables) -> Iterator[Finding]:
    path = variables.folders("LD_LIBRARY_PATH")
    for name, file in sorted(env.brings.items()):
        # conda's programs have a path built in that comes before LD_LIBRARY_PATH.
        if file.startswith("/") or stem_of(name) not in ("libcudnn", "libcublas", "libnvJitLink"):
            continue
        if (found := loader.on_path(name, path)) and not f"{found[0].path}/".startswith(f"{env.path}/"):
            (folder, library), own = found, wheels.brought(env, stem_of(name))
            # A newer one serves. Of unknown versions, only cuDNN's are apt to clash.
            harmless = at_least(library.version, shorten(own, 3)) if own else stem_of(name) != "libcudnn"
            yield Finding(
                "wheel-library-hidden",
                "warning" if harmless else "error",
                f"{env.path} brings its own {name}{f' ({own})' if own else ''}, but LD_LIBRARY_PATH in "
                f"{variables.place('LD_LIBRARY_PATH', folder.path)} hides it behind {library.file}.",
                f"Unset LD_LIBRARY_PATH in {env.path}/bin/activate.",
            )


def _cudnn(env: PythonEnv, framework: Framework, loader: Loader, path: Sequence[str]) -> Iterator[Finding]:
    build = framework.build
    if not build or not build.cudnn or not env.own or framework.name == "torch":
        return
    soname, taken = f"libcudnn.so.{shorten(build.cudnn, 1)}", CudnnRange.since(build.cudnn, build.cudnn_below)
    if (
        soname not in env.brings
        and (found := loader.find(soname, path))
        and not taken.holds(found[1].version)
    ):
        evidence = f"{framework} in {env.path} takes {taken}, and would load {found[1].file}."
        yield Finding("cudnn-unfit", "error", evidence, f"Give it cuDNN {build.cudnn}.")


def _cards(env: PythonEnv, framework: Framework, site: Site) -> Iterator[Finding]:
    if not (build := framework.build):
        return
    called = f"{framework} in {env.path}"
    unfit = []
    if framework.name != "torch":
        unfit = list(toolkits.fit(build.cuda, wheels.brought(env, "libcudnn"), called, site, "error"))
    yield from unfit
    lacking = [
        card for card in site.cards if build.capabilities and not has_code_for(build.capabilities, card)
    ]
    if lacking and not unfit:
        evidence = (
            f"{called} has code for capability {' '.join(build.capabilities)}, and none for {lacking[0]}."
        )
        severity: Severity = "error" if len(lacking) == len(site.cards) else "warning"
        yield Finding(
            "wheel-lacks-card", severity, evidence, "Take another build. `gpurig resolve` names one."
        )


def _processor(env: PythonEnv, framework: Framework, base: Base) -> Iterator[Finding]:
    flags = base.hardware.cpu_flags
    with_avx = framework.name == "jax" or (
        family(framework.name) == "tensorflow" and at_least(framework.version, "1.6")
    )
    if env.has_makers_wheel(framework.name) and with_avx and flags and "avx" not in flags:
        evidence = f"{framework} in {env.path} is built with AVX, which this processor lacks."
        yield Finding("wheel-needs-other-cpu", "error", evidence, "Build it from source for this processor.")
