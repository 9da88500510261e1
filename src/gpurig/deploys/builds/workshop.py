"""Where a build runs, as whom, and whether the host has room for it. Bazel's own build comes here too."""

from collections.abc import Sequence
from dataclasses import dataclass

from gpurig.deploys.builds.probes import Room, RoomProbe
from gpurig.deploys.site import Site
from gpurig.engine.session import Session
from gpurig.facts.system import AccountProbe
from gpurig.script import call, lines


@dataclass(frozen=True)
class Appetite:
    disk_gb: int
    mib_per_job: int
    mib_besides: int = 0  # what the build tool itself takes


@dataclass(frozen=True)
class Workshop:
    site: Site
    name: str
    appetite: Appetite

    @property
    def folder(self) -> str:
        return f"{self.site.state}/build/{self.name}"

    @property
    def user(self) -> str:
        login = self.site.login.user
        return self.site.stack.builds.user or ("nobody" if login == "root" else login)

    @property
    def disk_gb(self) -> int:
        named = self.site.stack.builds.disk_gb
        return self.appetite.disk_gb if named is None else named

    def room(self, session: Session) -> Room:
        session.shell.load("deploys/builds")
        session.expect([AccountProbe(self.user)])
        return session.observe(RoomProbe(self.folder, self.disk_gb << 10, user=self.site.owner.user))

    def jobs(self, room: Room) -> int:
        """Of an idle host."""
        return min(room.cores, (room.memory_mib - self.appetite.mib_besides) // self.appetite.mib_per_job)

    def obstacle(self, session: Session) -> str:
        """Why the build is bound to fail here. Empty if nothing says so."""
        room, wanted, appetite = self.room(session), self.site.stack.builds, self.appetite
        least = appetite.mib_per_job + appetite.mib_besides
        if room.running:
            return ""
        if room.disk_mib < self.disk_gb << 10:
            return (
                f"it takes {self.disk_gb} GiB in {self.folder}, which has {room.disk_mib / 1024:.1f}. "
                "Free some space, or lower builds.disk_gb"
            )
        if (memory := room.memory_mib + room.swap_mib) < least and not wanted.jobs:
            return (
                f"one compiler takes {least} MiB of memory, and the host has {memory}. "
                "Add swap, or set builds.jobs to try anyway"
            )
        if not session.observe(AccountProbe(self.user)):
            return f"it runs as {self.user}, and there is no such account. Set builds.user"
        if self.site.owner.user not in ("root", self.user):
            return f"the prefix is {self.site.owner.user}'s own, who cannot run it as {self.user}"
        return ""

    def run(self, note: str, commands: Sequence[str], script: str) -> str:
        """For a recipe: what the script leaves in $build/out goes to $stage."""
        inner = lines("set -eu", call("enter_build", self.folder, *commands), script)
        return call("build_as", self.user, self.folder, note, inner)

    def compile(self, script: str, *, local: bool = False) -> str:
        """The script finds its number of jobs in $jobs. With `local`, builds.jobs is for other machines."""
        jobs = None if local else self.site.stack.builds.jobs
        return call("compile", self.appetite.mib_per_job, self.appetite.mib_besides, jobs or "", script)


def exported(variables: dict[str, str]) -> str:
    return call("export", *(f"{name}={value}" for name, value in variables.items())) if variables else ""


def in_front(name: str, *folders: str) -> str:
    """Puts the folders first in a search path."""
    return call("export", f"{name}={':'.join(folders)}") + f'"${{{name}:+:${name}}}"'
