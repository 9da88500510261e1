"""Where paths are stored, and which accounts control them."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath

from gpurig.facts.probe import Probe, fields, records


@dataclass(frozen=True)
class Controller:
    """Someone besides root who can replace `component`, or the entries in it."""

    kind: str  # "user", "group" or "others"
    name: str
    component: str

    def blocks_root(self, login_user: str, login_home: str) -> bool:
        """Whether root must not write through `component`, nor run what is below it.

        The SSH user can run anything with sudo, a numeric owner has no account, and whoever controls root's
        home controls root already.
        """
        if self.kind == "user" and (self.name == login_user or self.name.isdigit()):
            return False
        return not (login_user == "root" and PurePosixPath(login_home).is_relative_to(self.component))

    def __str__(self) -> str:
        if self.kind == "user":
            return f"the user {self.name} owns {self.component}"
        writers = f"the group {self.name}" if self.kind == "group" else "other users"
        return f"{writers} can write to {self.component}"

    @property
    def fix(self) -> str:
        return f"chown -h root {self.component}" if self.kind == "user" else f"chmod go-w {self.component}"


@dataclass(frozen=True)
class Location:
    path: str  # with ~ expanded
    resolved_path: str
    nearest_existing: str  # the last component of `resolved_path` that exists
    controllers: tuple[Controller, ...]  # from the root directory down


@dataclass(frozen=True)
class Mount:
    point: str
    # Equal on all hosts that mount the same directory, wherever they mount it. None: a local file system.
    origin: str | None


@dataclass(frozen=True)
class Storage:
    host_name: str
    locations: Mapping[str, Location]  # by the path that was asked for
    mounts: tuple[Mount, ...]  # in the order of mounting

    def find_location(self, path: str) -> Location | None:
        """Return the deepest of `locations` that contains `path`."""
        enclosing = [each for each in self.locations.values() if f"{path}/".startswith(f"{each.path}/")]
        return max(enclosing, key=lambda location: len(location.path), default=None)

    def get_shared_id(self, path: str) -> str | None:
        """Return a name for `path` that is equal on all hosts that share it, or None if it is local."""
        if location := self.find_location(path):
            path = location.resolved_path + path.removeprefix(location.path)
        for mount in reversed(self.mounts):
            if f"{path}/".startswith(f"{mount.point.rstrip('/')}/"):
                return mount.origin and mount.origin + path.removeprefix(mount.point.rstrip("/"))
        return None


@dataclass(frozen=True)
class StorageProbe(Probe[Storage]):
    paths: tuple[str, ...]

    about = "the owners and the file system of {0}"
    function = "probe_storage"

    def read(self, output: str) -> Storage:
        many, one = records(output), fields(output)
        controllers = {
            component: Controller(kind, name, component)
            for kind in ("user", "group", "others")
            for name, _, component in (line.partition(" ") for line in many.get(kind, ()))
        }
        locations = {}
        for asked, path, resolved_path, *components in (line.split("\t") for line in many["path"]):
            ancestors = [each for each in components if f"{resolved_path}/".startswith(f"{each}/")]
            locations[asked] = Location(
                path.rstrip("/"),
                resolved_path.rstrip("/"),
                max(ancestors, key=len, default="/"),
                tuple(controllers[each] for each in ("/", *components) if each in controllers),
            )
        mounts = tuple(
            _parse_mount(line, one.get("boot_time", one["host"])) for line in many.get("mount", ())
        )
        return Storage(one["host"], locations, mounts)


def _parse_mount(line: str, boot_time: str) -> Mount:
    kind, point, source, root = line.split("\t")
    # A device number or the source of a FUSE mount means the same only under one kernel. Containers can
    # have boot ids of their own, so the kernel is known by its boot time.
    scope = "" if kind == "network" else f"{boot_time} "
    return Mount(point, None if kind == "local" else f"{scope}{source.rstrip('/')}{root.rstrip('/')}")
