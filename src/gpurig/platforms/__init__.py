"""All that differs between operating systems."""

from gpurig.facts.system import System
from gpurig.platforms.base import Platform
from gpurig.platforms.debian import Debian, Ubuntu
from gpurig.platforms.macos import MacOs
from gpurig.platforms.redhat import RedHat
from gpurig.versions import numbers


def platform_of(system: System) -> Platform:
    family = (system.os, *system.like)
    if system.is_mac:
        return MacOs(system)
    if "ubuntu" in family:
        return Ubuntu(system)
    # Before 8 there is no dnf.
    if "rhel" in family and numbers(system.os_version) >= (8,):
        return RedHat(system)
    return Debian(system) if "debian" in family else Platform(system)
