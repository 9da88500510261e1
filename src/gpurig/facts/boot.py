"""What the next boot will do: which kernel it starts, and which modules Secure Boot lets in."""

import base64
import re
import shlex
from dataclasses import dataclass, field

from gpurig.facts.kernels import Kernel
from gpurig.facts.probe import Probe, fields


@dataclass(frozen=True)
class BootIdProbe(Probe[str]):
    about = "the boot id"
    function = "boot_id"

    def read(self, output: str) -> str:
        return output.strip()


@dataclass
class _Entry:
    names: list[str]  # its title and its id
    kernel: str | None = None
    entries: list[_Entry] = field(default_factory=list)


@dataclass(frozen=True)
class DefaultKernelProbe(Probe[str | None]):
    """The release that GRUB will start. None with another boot loader, or an entry that is not Linux."""

    about = "the boot loader's configuration"
    function = "probe_default_kernel"

    def read(self, output: str) -> str | None:
        image = fields(output).get("default") or _grub_default(output)
        found = re.search(r"vmlinu[xz]-(\S+)", image or "")
        return found[1] if found else None


def _grub_default(text: str) -> str | None:
    saved = dict(re.findall(r"(?m)^(next_entry|saved_entry)=(.*)", text))
    default = ["0", *re.findall(r'(?m)^\s*set default="?([^"\n]*)', text)][-1]
    chosen = saved.get("next_entry") or (saved.get("saved_entry") if "saved_entry" in default else default)
    entry = _grub_menu(text)
    for name in (chosen or "0").split(">"):
        fitting = [each for index, each in enumerate(entry.entries) if name in (str(index), *each.names)]
        # GRUB takes the first entry when the default names none.
        entry = next(iter(fitting or entry.entries), entry)
    while entry.entries:
        entry = entry.entries[0]
    return entry.kernel


def _grub_menu(text: str) -> _Entry:
    nesting = [_Entry([])]
    for line in map(str.strip, text.splitlines()):
        if line.startswith(("menuentry ", "submenu ")):
            try:
                words = shlex.split(line.removesuffix("{"))
            except ValueError:
                words = []
            nesting[-1].entries.append(entry := _Entry([*words[1:2], *words[-1:]]))
            nesting.append(entry)
        elif line.endswith("{"):
            nesting.append(_Entry([]))
        elif line == "}" and len(nesting) > 1:
            nesting.pop()
        elif line.startswith("linux"):
            nesting[-1].kernel = line
    return nesting[0]


@dataclass(frozen=True)
class SecureBoot:
    certificate_path: str  # of the key that DKMS signs with
    key_enrolled: bool
    key_queued: bool  # the next boot offers to enrol it
    enrolled: bytes  # the firmware's lists of certificates

    def admits(self, kernel: Kernel) -> bool:
        """Whether this kernel's module may load. A signed one from a package has the kernel's own key."""
        signature = kernel.signature
        return bool(signature and (kernel.prebuilt or signature in self.enrolled.hex()))


@dataclass(frozen=True)
class SecureBootProbe(Probe[SecureBoot | None]):
    """None where Secure Boot is off. Only root can tell whether DKMS has its key."""

    about = "the state of Secure Boot"
    function = "probe_secure_boot"

    def read(self, output: str) -> SecureBoot | None:
        if "path" not in (found := fields(output)):
            return None
        certificate, enrolled, queued = (
            base64.b64decode(found[name]) for name in ("certificate", "enrolled", "queued")
        )
        # Without its private half, DKMS would make a new pair.
        usable = bool(certificate) and "key" in found
        return SecureBoot(
            found["path"], usable and certificate in enrolled, usable and certificate in queued, enrolled
        )
