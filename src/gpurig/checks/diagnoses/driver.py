"""Whether the driver's parts agree with each other and with the cards."""

import re
from collections.abc import Iterator
from dataclasses import replace

from gpurig.checks.diagnoses import cards, module
from gpurig.checks.picture import Base
from gpurig.platforms import platform_of
from gpurig.report import Finding, Severity
from gpurig.resolve import drivers
from gpurig.resolve.rules import Conflict
from gpurig.resolve.site import Site
from gpurig.script import call

_FABRIC = ("fabricmanager", "fabric-manager")


def findings(base: Base) -> list[Finding]:
    """Causes come before what follows from them, and a symptom is left out where its cause is known."""
    rules = (_mixture, _damage, _fit, module.findings, _versions, _libcuda)
    causes = [*rule(base) for rule in rules]
    explained = any(
        each.severity in ("error", "pending") for each in (*causes, *cards.lost(base), *cards.access(base))
    )
    symptoms = [] if explained else [*_absence(base), *cards.unseen(base)]
    return [*causes, *(symptoms or _smi(base, explained)), *_fabric_manager(base), *_holds(base)]


def of_running(base: Base) -> list[Finding]:
    """Only whether module, libraries and nvidia-smi work together."""
    causes = [*_versions(base), *_libcuda(base)]
    return [*causes, *_smi(base, explained=bool(causes))]


def _absence(base: Base) -> Iterator[Finding]:
    if not base.cards or base.system.loaded_driver or base.smi.state == "answered" or base.system.is_mac:
        return
    if base.module:
        evidence = f"Module {base.module.module} is installed, but it is not loaded."
        fix = "Run `sudo modprobe nvidia`. If that fails, `sudo dmesg | grep NVRM` says why."
        yield Finding("module-not-loaded", "error", evidence, fix)
    else:
        guest = base.system.guest_of
        fix = f"This is {guest}: install it on the machine that runs it." if guest else module.ADD_DRIVER
        lacks = f"the libraries of {base.driver}, but no kernel module" if base.driver else "no NVIDIA driver"
        yield Finding("driver-missing", "error", f"The host has {cards.described(base)} and {lacks}.", fix)


def _smi(base: Base, explained: bool) -> Iterator[Finding]:
    smi = base.smi
    if smi.state == "hung":
        fix = "`sudo dmesg | grep NVRM` names the card that is stuck. Reboot the host."
        yield Finding("nvidia-smi-hangs", "error", f"nvidia-smi hangs: {smi.complaint}.", fix)
    elif not base.cards and (base.driver or smi.state == "failed") and not explained:
        said = f" nvidia-smi says: {smi.complaint}." if smi.complaint else ""
        evidence = f"A driver is installed, but no NVIDIA card is on the bus.{said}"
        yield Finding(
            "no-gpu", "warning", evidence, "If the host should have one, check its seating and power."
        )
    elif smi.state == "failed" and not explained:
        fix = "`sudo dmesg | grep NVRM` says what the driver objects to."
        yield Finding("nvidia-smi-fails", "error", f"nvidia-smi fails: {smi.complaint}.", fix)
    elif smi.state == "unread":
        evidence = f"What `nvidia-smi -q -x` prints is no report that gpurig can read: {smi.complaint}."
        yield Finding("nvidia-smi-unread", "warning", evidence, "See whether it is NVIDIA's own program.")
    elif smi.state == "absent" and base.cards and base.system.loaded_driver:
        evidence = "The module is loaded, but there is no nvidia-smi to ask about the cards."
        yield Finding("nvidia-smi-missing", "warning", evidence, "Install it, at the module's version.")


def _objection(site: Site) -> str:
    try:
        drivers.left_alone(site)
    except Conflict as conflict:
        return "; ".join(conflict.chain[1:])
    return ""


def _fit(base: Base) -> Iterator[Finding]:
    site = base.site
    if objection := _objection(replace(site, machine=replace(site.machine, driver_modules=None))):
        evidence = f"Driver {base.driver} cannot run every card: {objection}."
        yield Finding(
            "driver-unfit", "error", evidence, "Install a branch that can. `gpurig resolve` names one."
        )
    elif objection := _objection(site):
        other = "proprietary" if base.flavour == "open" else "open"
        evidence = f"The {base.flavour} kernel modules are installed, but {objection}."
        yield Finding(
            "driver-wrong-modules", "error", evidence, f"Install the {other} modules in their place."
        )


def _versions(base: Base) -> Iterator[Finding]:
    loaded, library = base.system.loaded_driver or base.smi.driver, base.files.library
    on_disk = base.module.module if base.module else None
    parts = {"the loaded module": loaded, "the module on disk": on_disk, "libnvidia-ml": library}
    parts["nvidia-smi's driver"] = base.smi.driver if base.smi.driver != loaded else None
    said = "version mismatch" in base.smi.complaint
    if len({version for version in parts.values() if version}) < 2 and not said:
        return
    listing = [f"{part} is {version}" for part, version in parts.items() if version]
    evidence = "; ".join([*listing, *[f"nvidia-smi says: {base.smi.complaint}"] * said])
    if on_disk and library and on_disk != library:
        fix = f"Install the module and the libraries at one version, {library} or {on_disk}."
    else:
        fix = "Reboot the host, so that it loads the module that is on disk."
    yield Finding("driver-version-mismatch", "error", f"The driver's parts differ: {evidence}.", fix)


def _libcuda(base: Base) -> Iterator[Finding]:
    if base.files.library and base.cards and "libcuda.so.1" not in base.cache.paths:
        evidence = "The loader has libnvidia-ml but no libcuda.so.1, so nvidia-smi works and CUDA does not."
        fix = f"Install the driver's CUDA library at {base.files.library}, and run `sudo ldconfig`."
        yield Finding("libcuda-missing", "error", evidence, fix)


def _mixture(base: Base) -> Iterator[Finding]:
    packages = base.files.packages
    # Ubuntu keeps firmware, and modules for older kernels, at each version that it ever had.
    names = sorted(n for n in packages if not _is_fabric(n) and not re.search("firmware|^linux-|^kmod-", n))
    if base.files.runfile and names:
        evidence = f"The driver was installed by NVIDIA's runfile, and also by packages such as {names[0]}."
        fix = "Run `sudo nvidia-uninstall`, then install the packages again."
        yield Finding("driver-mixed-methods", "error", evidence, fix)
    if len(examples := {packages[name].version: name for name in reversed(names)}) > 1:
        listing = ", ".join(f"{name} {version}" for version, name in sorted(examples.items()))
        evidence = f"Packages of more than one driver are installed: {listing}."
        severity: Severity = "warning" if base.smi.state == "answered" else "error"
        yield Finding("driver-mixed-versions", severity, evidence, "Remove all but one version's packages.")


def _damage(base: Base) -> Iterator[Finding]:
    for name, package in base.files.packages.items():
        if not package.whole or package.damaged:
            harm = f"{package.damaged} is missing or altered" if package.whole else "it is half installed"
            fix = module.by_apply(base, f"Install {name} again, at {package.version}.")
            yield Finding("driver-package-damaged", "error", f"The package {name} is damaged: {harm}.", fix)


def _is_fabric(package: str) -> bool:
    return any(word in package for word in _FABRIC)


def _fabric_manager(base: Base) -> Iterator[Finding]:
    service, nvswitch = base.fabric_manager, base.system.nvswitch
    differing = [
        (name, package.version)
        for name, package in base.files.packages.items()
        if _is_fabric(name) and base.driver and package.version != base.driver
    ]
    for name, version in differing:
        evidence = (
            f"{name} is {version}, and the driver is {base.driver}. It starts only with its own version."
        )
        fix = f"Install {name} {base.driver}, and hold it with the driver."
        yield Finding("fabric-manager-mismatch", "error", evidence, fix)
    if nvswitch and base.driver and service and not service.active and not differing:
        needed = "The host has an NVSwitch, and CUDA cannot start there without Fabric Manager"
        if service.known:
            fix = "Run `sudo systemctl enable --now nvidia-fabricmanager`."
            yield Finding("fabric-manager-down", "error", f"{needed}, which is not running.", fix)
        else:
            yield Finding("fabric-manager-missing", "error", f"{needed}.", f"Install it at {base.driver}.")


def _holds(base: Base) -> Iterator[Finding]:
    if loose := sorted(name for name, package in base.files.packages.items() if not package.held):
        unattended = base.care.unattended_upgrades
        hold = (
            ("apt-mark", "hold")
            if platform_of(base.system).manager == "apt"
            else ("dnf", "versionlock", "add")
        )
        yield Finding(
            "driver-not-held",
            "warning" if unattended else "info",
            f"{len(loose)} of the driver's packages are not held, so an {'unattended ' * unattended}upgrade "
            "can replace the libraries under the loaded module.",
            module.by_apply(base, f"Run `{call('sudo', *hold, *loose)}`."),
        )
