"""The dynamic loader's configuration file, which has one section of library directories per prefix."""

import re
from dataclasses import dataclass

from gpurig.operations.shared_files import SharedFile
from gpurig.templating import render

LOADER_ENTRY = "/etc/ld.so.conf.d/gpurig.conf"

_LABEL = "# prefix "
_TOOLKIT_LIBRARIES = re.compile(r"(.*)/cuda-[\d.]+/lib64")


@dataclass(frozen=True)
class LoaderEntry(SharedFile):
    prefix: str
    directories: tuple[str, ...]  # none: the section of `prefix` is removed

    def merge_content(self, content: str) -> str:
        # A file without labels that lists exactly these directories is complete, whichever they are.
        if self.directories and content == render("ld.so.conf", sections={None: self.directories}):
            return content
        actual = parse_sections(content, self.prefix)
        is_named = f"\n{self.prefix}/" in content or f"\n{_LABEL}{self.prefix}\n" in content
        if not self.directories and not (is_named and self.prefix in actual):
            return content
        sections = {
            prefix: paths for prefix, paths in (actual | {self.prefix: self.directories}).items() if paths
        }
        if not sections:
            return ""
        prefix, paths = next(iter(sections.items()))
        needs_labels = len(sections) > 1 or _list_prefixes(paths) != [prefix]
        return render("ld.so.conf", sections=sections if needs_labels else {None: paths})


def parse_sections(content: str, default_prefix: str) -> dict[str, tuple[str, ...]]:
    """Return the directories of each prefix in `content`.

    Lines before the first label belong to the prefix that their toolkits are in. If that is ambiguous or
    unknown, `default_prefix` is preferred.
    """
    unlabelled, *labelled = content.split(f"\n{_LABEL}")
    sections = {}
    if paths := _list_directories(unlabelled):
        prefixes = _list_prefixes(paths)
        sections[prefixes[0] if prefixes and default_prefix not in prefixes else default_prefix] = paths
    for section in labelled:
        prefix, _, body = section.partition("\n")
        sections[prefix] = (*sections.get(prefix, ()), *_list_directories(body))
    return sections


def _list_directories(text: str) -> tuple[str, ...]:
    return tuple(line for line in text.split("\n") if line and not line.startswith("#"))


def _list_prefixes(directories: tuple[str, ...]) -> list[str]:
    return [*dict.fromkeys(found[1] for path in directories if (found := _TOOLKIT_LIBRARIES.fullmatch(path)))]
