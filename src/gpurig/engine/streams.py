"""Starts `sh` on a host and returns both its ends as one stream."""

import socket
import subprocess
from contextlib import suppress
from typing import Protocol

from paramiko import Channel, SSHException
from pyinfra.api import Host
from pyinfra.connectors.local import LocalConnector
from pyinfra.connectors.ssh import SSHConnector

from gpurig.engine.connector import OpenSshRules, send_at_once
from gpurig.errors import HostError, Unreachable
from gpurig.script import call


class Stream(Protocol):
    def sendall(self, data: bytes, /) -> None: ...
    def recv(self, size: int, /) -> bytes: ...
    def settimeout(self, seconds: float | None, /) -> None: ...
    def close(self) -> None: ...


class _OverSsh:
    """The shell sends its own errors to its output. What start-up files complain of stays apart."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    def sendall(self, data: bytes, /) -> None:
        self._channel.sendall(data)

    def recv(self, size: int, /) -> bytes:
        data = self._channel.recv(size)
        if not data and self._channel.recv_stderr_ready():
            raise EOFError(self._channel.recv_stderr(300).decode(errors="replace").strip())
        return data

    def settimeout(self, seconds: float | None, /) -> None:
        self._channel.settimeout(seconds)

    def close(self) -> None:
        with suppress(OSError, EOFError):
            self._channel.close()


def start_sh(host: Host, script: str) -> Stream:
    connector = host.connector
    if isinstance(connector, LocalConnector):
        near, far = socket.socketpair()
        with far:
            far.setblocking(True)
            # In its own session, so that Ctrl-C reaches only the controller, as it does over SSH.
            end = far.fileno()
            subprocess.Popen(["sh", "-c", script], stdin=end, stdout=end, stderr=end, start_new_session=True)
        return near
    if isinstance(connector, OpenSshRules):
        transport = connector.transport
    elif isinstance(connector, SSHConnector):
        host.connect(raise_exceptions=True)
        transport = connector.client.get_transport() if connector.client else None
        if transport and isinstance(transport.sock, socket.socket):
            send_at_once(transport.sock)
    else:
        raise HostError("gpurig reaches hosts over SSH or as @local; this connector is neither.")
    try:
        if transport is None:
            raise SSHException("not connected")
        channel = transport.open_session(timeout=60)
        channel.exec_command(call("sh", "-c", script))
    except (OSError, SSHException, EOFError) as error:
        raise Unreachable(f"The host would not start a shell: {error}") from None
    return _OverSsh(channel)
