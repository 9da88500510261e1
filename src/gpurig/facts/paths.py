"""Single files, links and folders. A path may start with ~/ for the home of the user who looks."""

import base64
from dataclasses import dataclass
from functools import lru_cache

from gpurig.errors import HostError
from gpurig.facts.probe import Probe, fields, records

MAX_BYTES = 1 << 20


@dataclass(frozen=True)
class PathState:
    path: str
    kind: str | None  # "file", "folder" or "other", following links; None: nothing is there
    link: str | None
    mode: str | None
    owner: str | None
    content: bytes


@dataclass(frozen=True)
class PathProbe(Probe[PathState]):
    path: str
    most_bytes: int = MAX_BYTES  # 0: the content is not wanted

    function = "probe_paths"
    shares_call = True

    def read(self, output: str) -> PathState:
        found, content = _paths_in(output)[f"{self.most_bytes} {self.path}"]
        if "refused" in found:
            raise HostError(f"Could not read {self.subject}: {found['refused']}.")
        if 0 < self.most_bytes < int(found.get("size", 0)):
            raise HostError(f"{found['path']} is larger than 1 MiB, the most that gpurig edits.")
        return PathState(
            found["path"],
            found.get("kind"),
            found.get("link"),
            found.get("mode"),
            found.get("owner"),
            content,
        )


@lru_cache(maxsize=4)
def _paths_in(output: str) -> dict[str, tuple[dict[str, str], bytes]]:
    *blocks, rest = output.split("\n\n")
    details, _, encoded = rest.partition("\ncontent\n")
    stats, contents = iter(records(details).get("stat", ())), base64.b64decode(encoded)
    paths, start = {}, 0
    for found in map(fields, blocks):
        size = 0
        if found.get("kind") == "file":
            found["mode"], _, owned = next(stats).partition(" ")
            found["owner"], _, found["size"] = owned.rpartition(" ")
            size = int(found["size"]) if int(found["size"]) <= int(found["asked"].split()[0]) else 0
        paths[found["asked"]], start = (found, contents[start : start + size]), start + size
    if start != len(contents):
        raise HostError("A file changed while it was being read. Try again.")
    return paths


@dataclass(frozen=True)
class Writable(Probe[bool]):
    """Whether the folder can be written, or else created."""

    path: str

    function = "probe_writable"

    def read(self, output: str) -> bool:
        return bool(output)


@dataclass(frozen=True)
class Same(Probe[bool]):
    """Whether two paths lead to one file or folder."""

    path: str
    other: str

    function = "probe_same"

    def read(self, output: str) -> bool:
        return bool(output)
