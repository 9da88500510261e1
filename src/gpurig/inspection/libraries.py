"""The CUDA libraries in a folder, and which of them the dynamic loader would take."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from gpurig.facts.probe import Probe, fields, records
from gpurig.versions import numbers, shorten, within


def stem_of(name: str) -> str:
    return name.partition(".so")[0]


def version_of(name: str) -> str:
    """As far as a library's name or path tells it."""
    return name.rpartition("/")[2].partition(".so")[2].lstrip(".")


@dataclass(frozen=True)
class Library:
    name: str
    is_link: bool
    file: str  # where it leads in the end
    size: int
    readable_by_all: bool

    @property
    def version(self) -> str:
        return version_of(self.file)


@dataclass(frozen=True)
class Folder:
    path: str
    real: str | None  # None: there is no such folder
    libraries: Mapping[str, Library]
    dangling: Mapping[str, str]  # link -> its target
    sonames: frozenset[str]  # as the files' own headers give them

    def files_for(self, name: str) -> list[Library]:
        """The files that a link of this name could lead to, oldest first."""
        major = shorten(version_of(name), 1)
        files = [each for each in self.libraries.values() if not each.is_link and each.name != name]
        fitting = [each for each in files if stem_of(each.name) == stem_of(name) and each.version]
        return sorted(
            (each for each in fitting if within(each.version, major)), key=lambda each: numbers(each.version)
        )


@dataclass(frozen=True)
class FolderProbe(Probe[Folder]):
    path: str

    function = "probe_libraries"

    def read(self, output: str) -> Folder:
        many = records(output)
        entries = zip(map(str.split, many.get("entry", ())), many.get("is", ()), strict=False)
        return Folder(
            path=self.path,
            real=fields(output).get("real"),
            libraries={
                name: Library(name, name in many.get("link", ()), file, int(size), bool(int(mode, 8) & 4))
                for (name, size, mode), file in entries
            },
            dangling=dict(line.partition(" ")[::2] for line in many.get("dangling", ())),
            sonames=frozenset(many.get("soname", ())),
        )


@dataclass(frozen=True)
class Cache:
    paths: Mapping[str, str]  # name -> the path that the loader tries
    configured: tuple[str, ...]  # the folders of ld.so.conf

    @property
    def folders(self) -> list[str]:
        return list(dict.fromkeys(path.rpartition("/")[0] for path in self.paths.values()))


@dataclass(frozen=True)
class CacheProbe(Probe[Cache]):
    about = "the loader's cache"
    function = "probe_cache"

    def read(self, output: str) -> Cache:
        many = records(output)
        paths: dict[str, str] = {}
        for name, _, path in (line.partition(" ") for line in many.get("cached", ())):
            paths.setdefault(name, path)
        folders = (line.partition("#")[0].strip().rstrip("/") for line in many.get("folder", ()))
        return Cache(paths, tuple(dict.fromkeys(filter(None, folders))))


@dataclass(frozen=True)
class Loader:
    cache: Cache
    folders: Mapping[str, Folder]  # all that were looked at, by the path that they were asked under

    def on_path(self, name: str, path: Iterable[str]) -> tuple[Folder, Library] | None:
        listed = (self.folders[each] for each in path if each in self.folders)
        return next(((folder, folder.libraries[name]) for folder in listed if name in folder.libraries), None)

    def find(self, name: str, path: Iterable[str] = ()) -> tuple[Folder, Library] | None:
        """LD_LIBRARY_PATH comes before the cache."""
        return self.on_path(name, [*path, self.cache.paths.get(name, "").rpartition("/")[0]])

    def has_broken_link(self, name: str) -> bool:
        """Whether the library is only out of reach because a link of this name dangles or is missing."""
        lacking = [folder for folder in self.folders.values() if name not in folder.libraries]
        return any(
            name in each.dangling or (name in each.sonames and each.files_for(name)) for each in lacking
        )

    @property
    def distinct(self) -> list[Folder]:
        """Each folder that exists once, under its first name."""
        first: dict[str, Folder] = {}
        for folder in self.folders.values():
            if folder.real:
                first.setdefault(folder.real, folder)
        return list(first.values())
