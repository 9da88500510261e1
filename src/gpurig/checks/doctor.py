"""What one host has, and what is wrong with it."""

from collections.abc import Iterator

from gpurig.checks.diagnoses import cards, driver, envs, shell, toolkits, wheels, work
from gpurig.checks.picture import Base, Picture
from gpurig.inspection.pythons import PythonEnv
from gpurig.report import SEVERITIES, Component, Finding
from gpurig.versions import numbers

_METHODS = {
    "distro": "the distribution's packages",
    "repo": "NVIDIA's packages",
    "nvidia": "NVIDIA's runfile",
}


def findings(picture: Picture) -> list[Finding]:
    """The gravest first, and within one severity from the bottom of the stack up."""
    base = picture.base
    found = [
        *cards.lost(base),
        *cards.access(base),
        *cards.unknown(base),
        *driver.findings(base),
        *toolkits.findings(picture),
        *shell.findings(picture),
        *(
            each
            for env in picture.envs
            for each in envs.findings(env, base, picture.loader, picture.variables)
        ),
        *work.findings(picture),
    ]
    return sorted(dict.fromkeys(found), key=lambda finding: SEVERITIES.index(finding.severity))


def components(picture: Picture) -> tuple[Component, ...]:
    base, system, bazel = picture.base, picture.base.system, picture.bazel
    installs = picture.installs.toolkits
    cudnns = list(_cudnns(picture))
    listed = environments(picture)
    frameworks = {str(each) for env in listed for each in wheels.frameworks(env, base.site)}
    return (
        Component("system", f"{system.os} {system.os_version} {system.arch}"),
        Component("kernel", system.kernel),
        Component("gpus", cards.described(base), tuple(_cards(base))),
        Component("driver", " ".join(filter(None, (base.driver, base.flavour))), tuple(_driver(base))),
        Component(
            "cuda",
            ", ".join(sorted({toolkit.version or "?" for toolkit in installs}, key=numbers)),
            tuple(
                f"{each} ({toolkits.method(each, picture)}{', the default' * each.default})"
                for each in installs
            ),
        ),
        Component(
            "cudnn",
            ", ".join(sorted({version for version, _ in cudnns}, key=numbers)),
            tuple(f"cuDNN {version} in {folder}" for version, folder in cudnns),
        ),
        Component("bazel", (bazel.version or "?") if bazel else "", (bazel.file,) if bazel else ()),
        Component(
            "environments",
            ", ".join(sorted(frameworks)) or ("no framework" if listed else ""),
            tuple(f"{env.path}: {wheels.described(env, base.site)}" for env in listed),
        ),
    )


def environments(picture: Picture) -> list[PythonEnv]:
    """A system's Python counts only where it has a framework."""
    return [env for env in picture.envs if env.kind or wheels.frameworks(env, picture.base.site)]


def _cards(base: Base) -> Iterator[str]:
    reported = {gpu.address: gpu for gpu in base.smi.gpus}
    for slot in base.hardware.slots:
        gpu = reported.get(slot.address)
        remarks = [gpu.name if gpu else cards.name_of(slot.pci_id), slot.pci_id]
        remarks += [f"{gpu.memory_mib} MiB"] if gpu and gpu.memory_mib else []
        remarks += ["MIG"] * bool(gpu and gpu.mig) + [f"held by {slot.holder}"] * (
            slot.holder not in ("", "nvidia")
        )
        yield f"{slot.address}: {', '.join(remarks)}"


def _driver(base: Base) -> Iterator[str]:
    if method := base.files.method:
        yield f"installed from {_METHODS[method]}"
    elif base.driver:
        yield (
            f"from the machine that runs {base.system.guest_of}"
            if base.system.guest_of
            else "installed by hand"
        )
    if base.driver and not base.system.loaded_driver and base.smi.state != "answered":
        yield "not loaded"
    if base.secure_boot:
        yield "Secure Boot is on, so its module must be signed with an enrolled key"
    if base.smi.cuda:
        yield f"runs CUDA up to {base.smi.cuda}"


def _cudnns(picture: Picture) -> Iterator[tuple[str, str]]:
    """Each version with its folder. Where a library's name does not tell all, its header does."""
    headers = {toolkit.libraries: toolkit for toolkit in picture.installs.toolkits if toolkit.cudnn}
    for folder in picture.loader.distinct:
        toolkit = headers.pop(folder.path, None)
        versions = {each.version for name, each in folder.libraries.items() if name.startswith("libcudnn.so")}
        exact = {version for version in versions if version.count(".") > 1}
        header = toolkit.cudnn if toolkit else picture.installs.system_cudnn if versions else None
        yield from (
            (version, folder.path)
            for version in sorted(exact or ({header} if header else versions))
            if version
        )
