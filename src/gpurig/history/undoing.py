"""Reads and undoes the journals of runs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gpurig.engine.session import Session
from gpurig.engine.steps import Resource, Step
from gpurig.facts.history import Entry
from gpurig.facts.probe import Probe
from gpurig.operations.jobs import Job
from gpurig.report import Change
from gpurig.script import call, lines

_REASONS = {
    "nothing": ("remove", "it was not there before"),
    "theirs": ("restore", "to what was there before"),
    "ours": ("restore", "the version before is still on the host"),
    "lost": ("restore", "the version before has been freed"),
}


@dataclass(frozen=True)
class Noted:
    kind: str
    before: str  # a key of _REASONS
    path: str  # for packages, their names

    @property
    def is_about_packages(self) -> bool:
        return self.kind.endswith(("packages", "holds"))


@dataclass(frozen=True)
class JournalProbe(Probe[list[Noted]]):
    backups: str
    generations: tuple[int, ...]

    about = "the journal in {0}"
    function = "probe_journal"

    def read(self, output: str) -> list[Noted]:
        return [Noted(*line.split("\t", 2)) for line in output.split("\n") if line]


def create_journal_probes(runs: Sequence[Entry]) -> list[JournalProbe]:
    """Return one probe for each journal of `runs`, which are oldest first."""
    generations: dict[tuple[str, str], list[int]] = {}
    for run in runs:
        for journal in run.record.journals:
            generations.setdefault(journal, []).append(run.number)
    # Users' start-up files go first, so that no shell loads a profile that is half gone.
    return [
        JournalProbe(backups, tuple(generations[user, backups]), user=user)
        for user, backups in sorted(generations, key=lambda journal: not journal[1].startswith("~"))
    ]


@dataclass(frozen=True)
class Undo(Resource):
    journals: tuple[JournalProbe, ...]
    removing: bool
    # The entries of these paths, and with `keeps_packages` those of packages, stay in the journal.
    deferred_paths: frozenset[str] = frozenset()
    keeps_packages: bool = False

    def probes(self) -> tuple[JournalProbe, ...]:
        return self.journals

    def list_entries(self, session: Session, journal: JournalProbe) -> list[Noted]:
        """Return the earliest entry of each path that is undone. It knows what was there before."""
        earliest: dict[tuple[str, str], Noted] = {}
        for entry in session.observe(journal):
            is_deferred = (
                self.keeps_packages if entry.is_about_packages else entry.path in self.deferred_paths
            )
            if entry.path and not is_deferred and (self.removing or not entry.kind.startswith("driver-")):
                earliest.setdefault((entry.kind, entry.path), entry)
        return list(earliest.values())

    def steps(self, session: Session) -> Iterator[Step]:
        # Entries of packages have their manager's name for a path.
        deferred = [*sorted(self.deferred_paths), *(["/apt", "/dnf"] if self.keeps_packages else [])]
        for journal in self.journals:
            assert journal.user
            mode = "removing" if self.removing else ""
            script = lines(
                "unset generation",
                f"deferred={call(lines(*deferred))}",
                call("undo_journal", mode, journal.backups, *reversed(journal.generations)),
            )
            entries = self.list_entries(session, journal)
            trees = tuple(entry.path for entry in entries if entry.kind in ("tree", "cudnn"))
            changes = [self._change(entry) for entry in reversed(entries)]
            # One job undoes the whole journal, in its own order. The steps after it only name the rest.
            if changes:
                reloads = any(entry.is_about_packages for entry in entries)
                yield Job(changes[0], script, journal.user, disturbs=trees or None, reloads_systemd=reloads)
            yield from (Step(change, ":", journal.user) for change in changes[1:])

    def _change(self, noted: Noted) -> Change:
        if noted.kind.endswith("packages"):
            return Change(
                f"packages {noted.path.strip()}", "remove", "gpurig added them; any that is needed stays"
            )
        if noted.kind.endswith("holds"):
            return Change("driver packages", "release", "gpurig held them")
        name = f"{noted.path}: cuDNN" if noted.kind == "cudnn" else noted.path
        if self.removing and noted.before in ("ours", "lost"):
            return Change(name, "remove", "gpurig installed it")
        return Change(name, *_REASONS[noted.before])
