"""Adds the toolchain's C++ runtime to a wheel that the system's cannot load: cxx_runtime WHEEL DIRECTORY

A compiler from conda-forge links against its own libstdc++, which hosts that receive the wheel do not have.
The wheel gets a copy, and a .pth file that loads it before any other package loads the system's.
"""

import base64
import hashlib
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from elftools.elf.elffile import ELFFile
from elftools.elf.gnuversions import GNUVerDefSection, GNUVerNeedSection

# In load order.
RUNTIME_LIBRARIES = ("libgcc_s.so.1", "libstdc++.so.6")
LOADER = f"""import ctypes
import os

for name in {RUNTIME_LIBRARIES}:
    ctypes.CDLL(os.path.join(os.path.dirname(__file__), name))
"""


def read_required_versions(path: Path) -> set[str]:
    with path.open("rb") as file:
        section = ELFFile(file).get_section_by_name(".gnu.version_r")
        if not isinstance(section, GNUVerNeedSection):
            return set()
        return {
            version.name
            for library, versions in section.iter_versions()
            if library.name in RUNTIME_LIBRARIES
            for version in versions
        }


def read_defined_versions(path: Path) -> set[str]:
    with path.open("rb") as file:
        section = ELFFile(file).get_section_by_name(".gnu.version_d")
        assert isinstance(section, GNUVerDefSection)
        return {next(names).name for _, names in section.iter_versions()}


def list_system_libraries() -> list[Path]:
    listing = subprocess.run(["/sbin/ldconfig", "-p"], capture_output=True, text=True, check=True).stdout
    paths = dict(reversed(re.findall(r"(\S+) \(libc6,(?:x86-64|AArch64).*\) => (.*)", listing)))
    return [Path(paths[name]) for name in RUNTIME_LIBRARIES if name in paths]


def list_wheel_versions(wheel: zipfile.ZipFile) -> set[str]:
    versions: set[str] = set()
    for name in wheel.namelist():
        with wheel.open(name) as member:
            is_elf = member.read(4) == b"\x7fELF"
        if is_elf:
            with tempfile.TemporaryDirectory() as directory:
                versions |= read_required_versions(Path(wheel.extract(name, directory)))
    return versions


def add_files(wheel_path: Path, files: dict[str, bytes]) -> None:
    temporary_path = wheel_path.with_suffix(".new")
    with (
        zipfile.ZipFile(wheel_path) as old,
        zipfile.ZipFile(temporary_path, "w", zipfile.ZIP_DEFLATED) as new,
    ):
        record_name = next(name for name in old.namelist() if name.endswith(".dist-info/RECORD"))
        record = old.read(record_name).decode().splitlines()
        for member in old.infolist():
            if member.filename != record_name:
                new.writestr(member, old.read(member))
        for name, content in files.items():
            digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
            record.append(f"{name},sha256={digest},{len(content)}")
            new.writestr(name, content)
        new.writestr(record_name, "\n".join(record) + "\n")
    temporary_path.replace(wheel_path)


def main() -> None:
    wheel_path, directory = map(Path, sys.argv[1:])
    with zipfile.ZipFile(wheel_path) as wheel:
        missing = list_wheel_versions(wheel).difference(*map(read_defined_versions, list_system_libraries()))
    if not missing:
        return
    print(f"The system's C++ runtime lacks {', '.join(sorted(missing))}, so the wheel gets its own.")
    package = f"_{wheel_path.name.partition('-')[0]}_cxx_runtime"
    files = {f"{package}/{name}": (directory / name).read_bytes() for name in RUNTIME_LIBRARIES}
    files |= {f"{package}/__init__.py": LOADER.encode(), f"{package}.pth": f"import {package}\n".encode()}
    add_files(wheel_path, files)


if __name__ == "__main__":
    main()
