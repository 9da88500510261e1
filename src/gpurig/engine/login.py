"""Logs in over an open SSH transport: agent, key files, then a password."""

import os
import socket
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from typing import Any

from paramiko import AuthenticationException, BadAuthenticationType, PKey, SSHException, Transport
from paramiko.agent import AgentSSH
from paramiko.pkey import UnknownKeyType

from gpurig.engine.prompts import Prompts
from gpurig.engine.ssh_config import SshConfig
from gpurig.errors import Unreachable

_PASSWORD_METHODS = {"password", "keyboard-interactive"}


def log_in(
    transport: Transport, config: SshConfig, data: Mapping[str, Any], prompts: Prompts, *, trusted: bool
) -> None:
    user, password = config.get("user"), data.get("ssh_password")
    interactive = config.get("batchmode") != "yes"
    if config.enabled("pubkeyauthentication"):
        keys = _keys(config, data.get("ssh_key_password"), prompts if interactive and not password else None)
        for tried, key in enumerate(keys, 1):
            with suppress(AuthenticationException):
                transport.auth_publickey(user, key)
            if transport.is_authenticated():
                return
            if not transport.is_active():
                raise _hung_up(transport, user, tried)
    if (
        trusted
        and (password or config.enabled("passwordauthentication"))
        and _takes_password(transport, user)
    ):
        if not password and interactive:
            password = prompts.secret(f"SSH password for {user}: ", "GPURIG_SSH_PASSWORD")
        if password:
            try:
                transport.auth_password(user, str(password))
            except AuthenticationException:
                raise Unreachable(f"The SSH password for {user} was refused.") from None
    if not transport.is_authenticated():
        raise Unreachable(
            f"No key was accepted for {user}. Check that `ssh {user}@{config.alias}` works; "
            "for a password without a terminal, set GPURIG_SSH_PASSWORD."
        )


def _hung_up(transport: Transport, user: str, tried: int) -> Unreachable:
    if tried > 1:
        return Unreachable(f"The host hung up after {tried} keys for {user}. Try IdentitiesOnly yes.")
    # What PAM has to say, such as "System is booting up", comes as the banner.
    said = getattr(transport.auth_handler, "banner", None) or b""
    cause = said.decode(errors="replace").strip() or "It may be starting up, or the account may have expired."
    return Unreachable(f"The host does not let {user} in. {cause}")


def _takes_password(transport: Transport, user: str) -> bool:
    try:
        transport.auth_none(user)
    except BadAuthenticationType as refusal:
        return not _PASSWORD_METHODS.isdisjoint(refusal.allowed_types)
    return False


class _Agent(AgentSSH):
    """paramiko's own Agent cannot be told which socket to use."""

    def __init__(self, connection: socket.socket) -> None:
        super().__init__()
        self._connect(connection)  # type: ignore[attr-defined]


def _keys(config: SshConfig, passphrase: str | None, prompts: Prompts | None) -> Iterator[PKey]:
    files = [file for file in config.paths("identityfile") if file.is_file()]
    publics = [public for file in files for public in (Path(f"{file}.pub"), file) if public.suffix == ".pub"]
    named = "".join(public.read_text(errors="replace") for public in publics if public.is_file())
    address = config.values.get("identityagent", ["SSH_AUTH_SOCK"])[0]
    address = os.environ.get(address.lstrip("$"), "") if address.lstrip("$").isupper() else address
    with closing(socket.socket(socket.AF_UNIX)) as connection:
        held: tuple[PKey, ...] = ()
        if address not in ("", "none"):
            with suppress(OSError, SSHException):
                connection.connect(str(Path(address).expanduser()))
                held = _Agent(connection).get_keys()
        yield from (key for key in held if key.get_base64() in named)
        yield from (key for file in files if (key := _load(file, passphrase) or _load(file, None)))
        if not config.enabled("identitiesonly"):
            yield from (key for key in held if key.get_base64() not in named)
    # Only now is it worth troubling the user for a passphrase.
    for file in files:
        if prompts and _encrypted(file) and (key := _load(file, prompts.secret(f"Passphrase for {file}: "))):
            yield key


@cache
def _load(file: Path, passphrase: str | None) -> PKey | None:
    try:
        return PKey.from_path(file, passphrase.encode() if passphrase else None)
    except TypeError, ValueError, SSHException, UnknownKeyType:
        return None


def _encrypted(file: Path) -> bool:
    return _load(file, None) is None and b"PRIVATE KEY" in file.read_bytes()
