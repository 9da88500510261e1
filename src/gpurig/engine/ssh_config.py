"""The SSH settings of one host, as OpenSSH itself works them out."""

import os
import re
import shlex
import socket
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gevent

from gpurig.errors import Unreachable

_OPTION_FOR_DATA = {
    "ssh_user": "-l",
    "ssh_port": "-p",
    "ssh_key": "-i",
    "ssh_config_file": "-F",
    "ssh_known_hosts_file": "-oUserKnownHostsFile=",
    "ssh_strict_host_key_checking": "-oStrictHostKeyChecking=",
}


@dataclass(frozen=True)
class SshConfig:
    alias: str
    values: Mapping[str, Sequence[str]]
    file: str | None

    def get(self, key: str, default: str = "") -> str:
        value = self.values.get(key, [default])[0]
        return default if value == "none" else value

    def enabled(self, key: str) -> bool:
        return self.get(key) not in ("no", "false")

    def paths(self, key: str) -> list[Path]:
        return [Path(self.expand(value)).expanduser() for value in self.values.get(key, ())]

    def expand(self, text: str) -> str:
        tokens = {"h": self.get("hostname"), "p": self.get("port"), "r": self.get("user"), "n": self.alias}
        tokens |= {"d": str(Path.home()), "%": "%"}
        return re.sub("%(.)", lambda token: tokens.get(token[1], token[0]), text)

    @property
    def proxy(self) -> list[str] | None:
        """The command whose standard streams lead to the host, if it is not reached directly."""
        if command := self.get("proxycommand"):
            return ["sh", "-c", f"exec {self.expand(command)}"]
        if not (jumps := self.get("proxyjump")):
            return None
        earlier, _, last = jumps.rpartition(",")
        options = [*(["-F", self.file] if self.file else []), *(["-J", earlier] if earlier else [])]
        return ["ssh", *options, "-W", self.expand("[%h]:%p"), "--", f"ssh://{last.removeprefix('ssh://')}"]


def look_up(name: str, data: Mapping[str, Any]) -> SshConfig:
    """Inventory data counts as options on ssh's command line, so it wins over the files."""
    alias = str(data.get("ssh_hostname") or name)
    if not re.fullmatch(r"\w[\w.:%-]*|::[\w.:%]*", alias):
        raise Unreachable(f"{alias!r} is not a host name or an address.")
    options = [f"{option}{data[key]}" for key, option in _OPTION_FOR_DATA.items() if data.get(key)]
    options += shlex.split(data.get("ssh_options", ""))
    status, said = _ssh("-G", "-T", *options, "--", alias)
    if status:
        raise Unreachable(f"ssh rejects its configuration: {said.strip()}")
    values: dict[str, list[str]] = {}
    for line in said.splitlines():
        key, _, value = line.partition(" ")
        values.setdefault(key, []).extend(value.split() if key.endswith("knownhostsfile") else [value])
    return SshConfig(alias, values, data.get("ssh_config_file"))


def _ssh(*arguments: str) -> tuple[int, str]:
    """Under gevent, `subprocess` forks, and copying this process takes longer than ssh does."""
    # gevent would start to listen only after the spawn, and wait for ever for an ssh that had ended by then.
    gevent.get_hub().loop.install_sigchld()
    near, far = socket.socketpair()
    with near, near.makefile(errors="replace") as output:
        with far:
            far.setblocking(True)
            streams = [(os.POSIX_SPAWN_DUP2, far.fileno(), stream) for stream in (1, 2)]
            try:
                process = os.posix_spawnp("ssh", ["ssh", *arguments], os.environ, file_actions=streams)
            except FileNotFoundError:
                raise Unreachable("The ssh command is missing here. Install the OpenSSH client.") from None
        said = output.read()
    return os.waitpid(process, 0)[1], said
