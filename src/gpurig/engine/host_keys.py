"""Judges a host's key as OpenSSH would."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from paramiko import HostKeys, PKey

from gpurig.engine.prompts import Prompts
from gpurig.engine.ssh_config import SshConfig
from gpurig.errors import Unreachable


@dataclass(frozen=True)
class KnownKey:
    marker: str  # "", "@revoked" or "@cert-authority"
    type: str
    base64: str
    file: Path


class KnownHost:
    def __init__(self, config: SshConfig) -> None:
        self._config = config
        plain = config.get("port") == "22"
        self._name = config.get("hostkeyalias") or config.expand("%h" if plain else "[%h]:%p")
        files = config.paths("userknownhostsfile") + config.paths("globalknownhostsfile")
        self._keys = [*_entries(file, self._name) for file in files if file.is_file()]

    def preferred(self, algorithms: tuple[str, ...]) -> list[str]:
        """The key types on record come first, or a host with several keys would look changed."""
        known = {key.type for key in self._keys if not key.marker}
        plain = [name for name in algorithms if "-cert-" not in name]
        return sorted(plain, key=lambda name: re.sub("rsa-sha2-.*", "ssh-rsa", name) not in known)

    def check(self, key: PKey, prompts: Prompts) -> bool:
        """Raises unless the connection may go on. False: it may, but no password may be sent."""
        same = {known.marker for known in self._keys if known.base64 == key.get_base64()}
        policy = self._config.get("stricthostkeychecking")
        shown = f"The host key of {self._name} ({key.get_name()} {key.fingerprint})"
        if "@revoked" in same:
            raise Unreachable(f"{shown} is marked as revoked.")
        if "" in same:
            return True
        if other := next((known for known in self._keys if not known.marker), None):
            if not self._config.enabled("stricthostkeychecking"):
                return False
            raise Unreachable(
                f"{shown} has changed: it is not the one in {other.file}. Someone may be intercepting the "
                f"connection. If the machine was reinstalled, run: "
                f"ssh-keygen -f {other.file} -R '{self._name}'"
            )
        if policy == "ask" and self._config.get("batchmode") != "yes":
            answer = prompts.ask(f"{shown} is not known. Trust it? (yes/no) ")
            policy = "accept-new" if answer in ("yes", key.fingerprint) else policy
        if policy not in ("accept-new", "false", "no"):
            raise Unreachable(
                f"{shown} is not known. Connect once with ssh to check it, "
                "or set StrictHostKeyChecking accept-new in your ssh_config."
            )
        self._remember(key)
        return True

    def _remember(self, key: PKey) -> None:
        if not self._config.get("userknownhostsfile"):
            return
        file = self._config.paths("userknownhostsfile")[0]
        name = HostKeys.hash_host(self._name) if self._config.enabled("hashknownhosts") else self._name
        file.parent.mkdir(mode=0o700, exist_ok=True)
        unfinished = file.is_file() and file.read_bytes()[-1:] not in (b"", b"\n")
        with file.open("a") as known_hosts:
            known_hosts.write("\n" * unfinished + f"{name} {key.get_name()} {key.get_base64()}\n")


def _entries(file: Path, name: str) -> Iterator[KnownKey]:
    # paramiko's reader knows neither patterns nor markers.
    for line in file.read_text(errors="replace").splitlines():
        fields = line.split()
        marker = fields.pop(0) if line.lstrip().startswith("@") else ""
        if len(fields) >= 3 and not fields[0].startswith("#") and _names(fields[0], name):
            yield KnownKey(marker, fields[1], fields[2], file)


def _names(patterns: str, name: str) -> bool:
    if patterns.startswith("|1|"):
        return bool(re.fullmatch(r"\|1\|[\w+/]{27}=\|.*", patterns)) and (
            HostKeys.hash_host(name, patterns) == patterns
        )
    hits = [pattern for pattern in patterns.lower().split(",") if _glob(pattern.lstrip("!"), name.lower())]
    return bool(hits) and not any(pattern.startswith("!") for pattern in hits)


def _glob(pattern: str, name: str) -> bool:
    if "*" not in pattern and "?" not in pattern:
        return pattern == name
    return bool(re.fullmatch(re.escape(pattern).replace(r"\*", ".*").replace(r"\?", "."), name))
