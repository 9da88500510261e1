"""What is wrong with the libraries and links in one folder."""

from collections.abc import Iterator
from dataclasses import replace

from gpurig.inspection.libraries import Folder, Library, stem_of, version_of
from gpurig.report import APPLY, Finding
from gpurig.resolve.order import agree
from gpurig.script import call
from gpurig.versions import shorten, within


def findings(folder: Folder, home: str, *, cudnn_managed: bool = False, only: str = "") -> Iterator[Finding]:
    """Files under `home` need no other readers. `only` is the start of the names to look at."""
    private = bool(home) and f"{folder.real}/".startswith(f"{home}/")
    stems = {stem_of(name) for name in (*folder.libraries, *folder.dangling) if name.startswith(only)}
    for stem in sorted(stems):
        for finding in _of_stem(folder, stem, private):
            yield replace(finding, fix=APPLY) if cudnn_managed and stem.startswith("libcudnn") else finding


def _run(folder: Folder, *command: str) -> str:
    return f"In {folder.path}, run `{call(*command)}`."


def _of_stem(folder: Folder, stem: str, private: bool) -> Iterator[Finding]:
    own = [library for name, library in sorted(folder.libraries.items()) if stem_of(name) == stem]
    sonames = sorted(name for name in folder.sonames if stem_of(name) == stem)
    yield from (_dangling(folder, name) for name in folder.dangling if stem_of(name) == stem)
    if hidden := [library.name for library in own if not library.readable_by_all and not private]:
        evidence = f"{folder.path}/{hidden[-1]} cannot be read by every user."
        yield Finding("library-unreadable", "error", evidence, _run(folder, "chmod", "a+r", hidden[-1]))
    elif not sonames and (files := folder.files_for(f"{stem}.so")):
        evidence = f"{folder.path}/{files[-1].name} is cut short or overwritten: it is no library."
        yield Finding("library-damaged", "error", evidence, f"Install {stem} again.")
    for soname in filter(version_of, sonames):
        yield from _chain(folder, soname)
        # Before CUDA 10.1, each minor version has a SONAME of its own.
        if sum(shorten(name, 3) == shorten(soname, 3) for name in sonames) == 1:
            yield from _rivals(folder, soname)
    yield from (*_fake(folder, library, sonames) for library in own if sonames)


def _dangling(folder: Folder, name: str) -> Finding:
    evidence = f"{folder.path}/{name} leads to {folder.dangling[name]}, which does not exist."
    fix = f"Install {stem_of(name)} again, or remove the link."
    if files := folder.files_for(name):
        fix = _run(folder, "ln", "-sf", files[-1].name, name)
    # Only the linker uses the name without a version.
    return Finding("library-link-dangling", "error" if version_of(name) else "warning", evidence, fix)


def _chain(folder: Folder, soname: str) -> Iterator[Finding]:
    files, named = folder.files_for(soname), folder.libraries.get(soname)
    if files and not named and soname not in folder.dangling:
        evidence = f"{folder.path} has {files[-1].name}, but no {soname}, which is what programs ask for."
        yield Finding("library-link-missing", "error", evidence, _run(folder, "ldconfig", "-n", "."))
    elif files and named and not named.is_link:
        same = named.size == files[-1].size
        evidence = f"{folder.path}/{soname} is a copy, not a link."
        evidence += "" if same else f" It differs from {files[-1].name}."
        fix = _run(folder, "ln", "-sf", files[-1].name, soname)
        yield Finding("library-link-is-copy", "warning" if same else "error", evidence, fix)


def _rivals(folder: Folder, soname: str) -> Iterator[Finding]:
    files = folder.files_for(soname)
    # 7.6 beside 7.6.5 is a copy of it, not another version.
    names = [file.name for file in files if sum(within(other.version, file.version) for other in files) == 1]
    if len(names) > 1:
        evidence = f"{folder.path} has {' and '.join(names)}. ldconfig picks the newer, whichever was meant."
        fix = "Remove the one that is not wanted, and run `sudo ldconfig`."
        yield Finding("library-two-versions", "error", evidence, fix)


def _fake(folder: Folder, library: Library, sonames: list[str]) -> Iterator[Finding]:
    claimed, honest = version_of(library.name), filter(None, [library.version, *map(version_of, sonames)])
    if claimed and library.is_link and not any(agree(claimed, version) for version in honest):
        evidence = f"{folder.path}/{library.name} is a link to {library.file}, which is another version."
        fix = "Remove the link, and install the version that it names beside this one."
        yield Finding("library-link-fake", "error", evidence, fix)
