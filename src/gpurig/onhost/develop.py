"""Turns a wheel into one for develop mode: develop WHEEL TREE FOLDER...

Its content is unpacked to TREE, where each file that one of the folders has too becomes a link to that.
The wheel keeps its metadata and scripts, and gains a .pth file that leads to TREE.
"""

import filecmp
import sys
import zipfile
from pathlib import Path


def unpack_linked(wheel: zipfile.ZipFile, name: str, tree: Path, folders: list[Path]) -> None:
    # Older TensorFlow keeps its package in NAME.data/purelib.
    top, *rest = name.split("/")
    inner = "/".join(rest[1:]) if top.endswith(".data") else name
    member = wheel.getinfo(name)
    member.filename = inner
    file = Path(wheel.extract(member, tree))
    file.chmod(0o755 if member.external_attr >> 16 & 0o100 else 0o644)
    for original in (folder / inner for folder in folders):
        if original.is_file() and filecmp.cmp(original, file, shallow=False):
            file.unlink()
            file.symlink_to(original)
            return


def stays(name: str) -> bool:
    top, *rest = name.split("/")
    return top.endswith((".dist-info", ".pth", "_cxx_runtime")) or (
        top.endswith(".data") and rest[0] not in ("purelib", "platlib")
    )


def main() -> None:
    path, tree, *folders = map(Path, sys.argv[1:])
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(path.with_suffix(".new"), "w") as new:
        names = [name for name in old.namelist() if not name.endswith("/")]
        record = next(name for name in names if name.endswith(".dist-info/RECORD"))
        for name in names:
            if not stays(name):
                unpack_linked(old, name, tree, folders)
            elif name != record:
                new.writestr(old.getinfo(name), old.read(name))
        new.writestr(f"{path.name.partition('-')[0]}-develop.pth", f"{tree}\n")
        new.writestr(record, "".join(f"{name},,\n" for name in (*new.namelist(), record)))
    path.with_suffix(".new").replace(path)


if __name__ == "__main__":
    main()
