"""The installed kernels, with their headers, NVIDIA modules and initramfs images."""

from dataclasses import dataclass

from gpurig.facts.probe import Probe, fields, records
from gpurig.versions import numbers


@dataclass(frozen=True)
class Kernel:
    release: str
    bootable: bool  # False: only its headers are installed
    headers: bool
    module: str | None  # the NVIDIA module's version
    modules: str  # "open" or "proprietary"
    damaged: str | None  # a module file that is not what DKMS built
    signature: str | None = None  # the serial number of the key that signed the module, in hexadecimal
    prebuilt: bool = False  # the module came in a package, not from DKMS


@dataclass(frozen=True)
class KernelsProbe(Probe[tuple[Kernel, ...]]):
    """Oldest first."""

    about = "the installed kernels"
    function = "probe_kernels"

    def read(self, output: str) -> tuple[Kernel, ...]:
        kernels = [
            Kernel(
                release=found["kernel"],
                bootable="bootable" in found,
                headers="headers" in found,
                module=found.get("version"),
                modules="open" if "GPL" in found.get("license", "") else "proprietary",
                damaged=found.get("damaged"),
                signature=found.get("sig_key", "").replace(":", "").lower() or None,
                prebuilt="version" in found and "dkms" not in found,
            )
            for found in map(fields, output.split("\n\n"))
            if "kernel" in found
        ]
        return tuple(sorted(kernels, key=lambda kernel: numbers(kernel.release)))


def next_kernel(kernels: tuple[Kernel, ...], default: str | None = None) -> Kernel | None:
    """The one that will boot: the boot loader's default if that is known, and otherwise the newest."""
    candidates = [kernel for kernel in kernels if kernel.bootable] or list(kernels)
    return max(reversed(candidates), key=lambda kernel: kernel.release == default, default=None)


def running_and_next(
    kernels: tuple[Kernel, ...], running: str, default: str | None = None
) -> tuple[Kernel, ...]:
    """The kernels that need a module."""
    booting = next_kernel(kernels, default)
    return tuple(kernel for kernel in kernels if kernel.release == running or kernel is booting)


@dataclass(frozen=True)
class InitramfsProbe(Probe[dict[str, bool]]):
    """For each of these kernels that has an initramfs: whether it holds the file as it is now."""

    file: str
    stamps: str
    kernels: tuple[str, ...]
    about = "the initramfs"
    function = "probe_initramfs"

    def read(self, output: str) -> dict[str, bool]:
        found = records(output)
        return {
            kernel: state == "current" for state in ("current", "stale") for kernel in found.get(state, ())
        }
