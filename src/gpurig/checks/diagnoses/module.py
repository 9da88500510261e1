"""Why a kernel has no NVIDIA module, or cannot load the one that it has."""

from collections.abc import Iterator

from gpurig.checks.picture import Base
from gpurig.facts.kernels import Kernel
from gpurig.platforms import platform_of
from gpurig.report import APPLY, Finding, Severity

ADD_DRIVER = "Run `gpurig apply` with a stack that has a [driver] table."


def by_apply(base: Base, by_hand: str) -> str:
    """The fix for a driver that gpurig looks after, which shows in its blacklist, or else the other one."""
    return APPLY if any("gpurig" in file for file in base.care.blacklists) else by_hand


def findings(base: Base) -> Iterator[Finding]:
    has_driver = base.files.sources or base.module or (base.cards and base.files.method)
    if not has_driver and not base.system.nouveau_loaded:
        return
    for kernel in base.kernels if has_driver else ():
        yield from _build(base, kernel)
        yield from _signature(base, kernel)
    yield from _nouveau(base)


def _called(base: Base, kernel: Kernel) -> str:
    role = "the running kernel" if kernel.release == base.system.kernel else "the kernel that boots next"
    return f"{kernel.release}, {role},"


def _build(base: Base, kernel: Kernel) -> Iterator[Finding]:
    rebuild, called = f"`sudo dkms autoinstall -k {kernel.release}`", _called(base, kernel)
    gcc = _lacking_gcc(base, kernel)
    compilers = f"{called} was built with gcc {gcc}, and cc is {base.care.cc}"
    if kernel.module and kernel.damaged:
        fix = by_apply(base, "Run `sudo dkms install --force` for it.")
        yield Finding("module-damaged", "error", f"{kernel.damaged} is not what DKMS built.", fix)
    elif kernel.module:
        if gcc and gcc not in base.care.other_gccs:
            evidence = f"{compilers}, so the module's next build may fail."
            yield Finding("kernel-compiler-differs", "warning", evidence, f"Install gcc-{gcc}.")
    elif not kernel.headers:
        platform = platform_of(base.system)
        package = platform.headers_of(kernel.release) if platform.manager else "its headers"
        evidence = f"{called} has no headers, so no NVIDIA module was built for it."
        fix = by_apply(base, f"Install {package}, then run {rebuild}.")
        yield Finding("kernel-headers-missing", "error", evidence, fix)
    elif gcc:
        fix = by_apply(base, f"Install gcc-{gcc} and make it the host's cc, then run {rebuild}.")
        yield Finding("kernel-compiler-differs", "error", f"{compilers}, so it has no NVIDIA module.", fix)
    else:
        advice = f"Run {rebuild}. Its make.log under /var/lib/dkms says why a build fails."
        fix = by_apply(base, advice if base.files.sources else "Install the driver's module for it.")
        yield Finding("module-not-built", "error", f"{called} has no NVIDIA module.", fix)


def _lacking_gcc(base: Base, kernel: Kernel) -> str | None:
    """The kernel's own compiler, if a build would not get it. An older one rejects the kernel's flags."""
    care, gcc = base.care, base.care.kernel_gcc.get(kernel.release)
    if not gcc or not base.files.sources or not care.cc.isdigit() or care.cc == gcc:
        return None
    return gcc if int(care.cc) < int(gcc) or gcc not in care.other_gccs else None


def _signature(base: Base, kernel: Kernel) -> Iterator[Finding]:
    boot, system = base.secure_boot, base.system
    if not boot or not kernel.module or boot.admits(kernel):
        return
    loaded = [k for k in base.kernels if (k.release, k.module) == (system.kernel, system.loaded_driver)]
    proven = any(each.signature == kernel.signature for each in loaded)
    # Where the firmware's lists are root's alone, nothing can be said of a module that is signed.
    if proven or (kernel.signature and not boot.enrolled):
        return
    signed = "signed with a key that is not enrolled" if kernel.signature else "not signed"
    evidence = f"Secure Boot is on, and the module of {_called(base, kernel)} is {signed}."
    console = "choose Enroll MOK at the console."
    if boot.key_queued and kernel.signature:
        yield Finding("mok-enrolment-pending", "pending", evidence, f"Reboot, and {console}")
    else:
        fix = f"Run `sudo mokutil --import {boot.certificate_path}`, reboot, and {console}"
        fix += "" if kernel.signature else " Then build the module again, so that DKMS signs it."
        yield Finding("secure-boot-rejects-module", "error", evidence, fix)


def _nouveau(base: Base) -> Iterator[Finding]:
    care, loaded = base.care, base.system.nouveau_loaded
    if care.forbidden and not loaded:
        return
    tool = "dracut --force --kver" if platform_of(base.system).manager == "dnf" else "update-initramfs -u -k"
    for kernel, image in care.stale_images.items():
        evidence = f"nouveau is blacklisted in {care.blacklists[0]}, but not in {image}"
        fix = by_apply(base, f"Run `sudo {tool} {kernel}`.") + " Then reboot." * loaded
        severity: Severity = "error" if loaded else "warning"
        yield Finding("nouveau-in-initramfs", severity, f"{evidence}{', and it is loaded' * loaded}.", fix)
    if loaded and care.blacklists and not care.stale_images:
        yield Finding("reboot-pending", "pending", "nouveau is still loaded.", "Reboot the host.")
    elif loaded and not care.blacklists and (base.cards or base.driver):
        fix = "Put `blacklist nouveau` in a file in /etc/modprobe.d, rebuild the initramfs, and reboot."
        evidence = (
            "nouveau is loaded and is not blacklisted. The NVIDIA module cannot take a card that it holds."
        )
        yield Finding("nouveau-loaded", "error", evidence, fix if base.driver else ADD_DRIVER)
