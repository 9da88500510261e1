"""Undoing in files where other prefixes have lines too: the loader entry and the start-up files.

A journal entry holds a whole file, so undoing it would drop the lines that another prefix has added, or
bring back those that it has removed. Such entries stay in the journal, and only this prefix's lines change.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gpurig.deploys.loader_entry import LOADER_ENTRY, LoaderEntry, parse_sections
from gpurig.deploys.profile_hooks import HookBlock, HookFile, list_foreign_hooks
from gpurig.engine.session import Session
from gpurig.engine.steps import Resource
from gpurig.facts.paths import PathProbe
from gpurig.facts.system import SystemProbe
from gpurig.history.undoing import JournalProbe
from gpurig.operations.blocks import BEGIN
from gpurig.operations.files import Owner
from gpurig.platforms import platform_of


@dataclass(frozen=True)
class SharedLines:
    path: str
    content: bytes
    has_foreign_lines: bool
    removal: Resource  # removes the lines of this prefix


def inspect_files(session: Session, prefix: str, files: Sequence[tuple[str, Owner]]) -> Iterator[SharedLines]:
    """Yield those of `files`, each a path and who writes it, that prefixes share."""
    probes = [PathProbe(path, user=owner.user) for path, owner in files]
    session.expect(probes)
    for (path, owner), probe in zip(files, probes, strict=True):
        content = session.observe(probe).content
        has_foreign_hooks = bool(list_foreign_hooks(content, prefix))
        if path == LOADER_ENTRY:
            prefixes = parse_sections(content.decode(errors="replace"), prefix).keys()
            yield SharedLines(path, content, bool(prefixes - {prefix}), LoaderEntry(path, owner, prefix, ()))
        elif BEGIN in content:
            yield SharedLines(path, content, has_foreign_hooks, HookBlock(path, owner, prefix, None))
        elif "gpurig" in path and path in list_system_files(session):
            yield SharedLines(path, content, has_foreign_hooks, HookFile(path, owner, prefix, None))


def list_system_files(session: Session) -> list[str]:
    startup_files = platform_of(session.observe(SystemProbe())).shared_startup.values()
    return [LOADER_ENTRY, *dict.fromkeys(path for path, _ in startup_files)]


def list_journaled_files(session: Session, journals: Sequence[JournalProbe]) -> list[tuple[str, Owner]]:
    """Return the files in `journals` that prefixes can share, each with who writes it."""
    system_files = list_system_files(session)
    files = (
        (entry.path, Owner(journal.user or "root", journal.backups))
        for journal in journals
        for entry in session.observe(journal)
        if entry.kind == "edit" or entry.path in system_files
    )
    return list(dict.fromkeys(files))
