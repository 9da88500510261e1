"""macOS. It has no packages that gpurig manages; its compiler comes with Xcode."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from gpurig.platforms.base import Platform


@dataclass(frozen=True)
class MacOs(Platform):
    built_in: ClassVar[frozenset[str]] = frozenset({"xz", "zstd", "g++"})
    shared_startup: ClassVar[Mapping[str, tuple[str, str]]] = {
        "login": ("/etc/profile", "sh"),
        "bash": ("/etc/bashrc", "sh"),
        "zsh": ("/etc/zshenv", "sh"),
        "tcsh": ("/etc/csh.cshrc", "csh"),
    }
