"""The prefix that a `rollback`, `remove` or `gc` acts on, and its part of the host's history."""

from collections.abc import Sequence
from dataclasses import dataclass

from gpurig.deploys.prefix import select_prefix_owner
from gpurig.deploys.site import expand
from gpurig.engine.session import SYSTEM_WORKDIR, Session
from gpurig.errors import InputError
from gpurig.facts.history import Entry, HistoryProbe, filter_active_runs
from gpurig.facts.system import SystemProbe
from gpurig.operations.files import Owner
from gpurig.stack import loader


def read_history(session: Session) -> list[Entry]:
    return session.observe(HistoryProbe((SYSTEM_WORKDIR,), user=session.shell.login.user))


@dataclass(frozen=True)
class Scope:
    prefix: str
    owner: Owner  # of the prefix
    uses_root: bool
    has_loader_cache: bool  # root's runs on Linux
    host_entries: tuple[Entry, ...]  # of all prefixes

    @property
    def entries(self) -> list[Entry]:
        return [entry for entry in self.host_entries if entry.record.prefix == self.prefix]

    @property
    def active_runs(self) -> list[Entry]:
        return filter_active_runs(self.entries)

    @property
    def other_system_prefixes(self) -> list[str]:
        """The other prefixes that root has installed a stack in. They share the driver and the packages."""
        runs = [run for run in filter_active_runs(self.host_entries) if run.workdir == SYSTEM_WORKDIR]
        return sorted({run.record.prefix for run in runs} - {self.prefix})

    def select_workdir(self, session: Session) -> None:
        """Tell `session` where its lock and its jobs are."""
        session.workdir, session.workdir_user = (
            (SYSTEM_WORKDIR, "root") if self.uses_root else (f"{self.prefix}/var/gpurig", self.owner.user)
        )


def resolve_scope(session: Session, prefix: str | None) -> Scope:
    """Return the scope of `prefix`, or of the host's only prefix, and select its work directory."""
    session.shell.load("operations", "history", "deploys")
    session.expect([SystemProbe()])
    login, entries = session.shell.login, read_history(session)
    prefix = expand(loader.parse({"prefix": prefix or _find_only_prefix(entries)}).prefix, login)
    user = select_prefix_owner(session, prefix)
    workdirs = {entry.workdir for entry in entries if entry.record.prefix == prefix}
    uses_root = SYSTEM_WORKDIR in workdirs if workdirs else user != login.user or user == "root"
    scope = Scope(
        prefix,
        Owner(user, f"{prefix}/var/gpurig/backups"),
        uses_root,
        uses_root and not session.observe(SystemProbe()).is_mac,
        tuple(entries),
    )
    scope.select_workdir(session)
    return scope


def _find_only_prefix(entries: Sequence[Entry]) -> str:
    prefixes = sorted({entry.record.prefix for entry in filter_active_runs(entries) or entries[-1:]})
    if len(prefixes) > 1:
        raise InputError(f"This host has stacks in {' and '.join(prefixes)}. Name one with --prefix.")
    return prefixes[0] if prefixes else "/usr/local"
