"""pyinfra's SSH connector, with OpenSSH's configuration and host-key rules."""

import socket
import subprocess
import tempfile
from collections.abc import Mapping
from contextlib import nullcontext
from typing import IO, Any

from gevent.lock import BoundedSemaphore
from paramiko import SSHException, Transport
from pyinfra.connectors.ssh import SSHConnector
from pyinfra.connectors.ssh_util import _patch_paramiko_sk_key_support

from gpurig.engine import ssh_config
from gpurig.engine.host_keys import KnownHost
from gpurig.engine.login import log_in
from gpurig.engine.prompts import Prompts
from gpurig.errors import Unreachable

DEFAULT_TIMEOUT = 15
# By default, sshd on a jump host starts to drop connections when ten are logging in at once.
_THROUGH_PROXY = BoundedSemaphore(8)


def send_at_once(connection: socket.socket) -> None:
    """Without this, every request waits for a delayed acknowledgement."""
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


class OpenSshRules(SSHConnector):
    prompts: Prompts
    transport: Transport | None = None
    _proxy: tuple[subprocess.Popen[bytes], IO[bytes]] | None = None

    def connect(self) -> None:
        data = self.host.data.dict()
        if unusable := data.get("gpurig_unusable"):
            raise Unreachable(unusable)
        config = ssh_config.look_up(self.host.name, data)
        with _THROUGH_PROXY if config.proxy else nullcontext():
            self._connect_to(config, data)

    def _connect_to(self, config: ssh_config.SshConfig, data: Mapping[str, Any]) -> None:
        timeout = int(config.get("connecttimeout", "0")) or DEFAULT_TIMEOUT
        _patch_paramiko_sk_key_support()
        try:
            known = KnownHost(config)
            self.transport = transport = Transport(self._open(config, timeout))
            options = transport.get_security_options()
            options.key_types = known.preferred(tuple(options.key_types))
            # With GCM, OpenSSL checks each packet. Otherwise paramiko does, a byte at a time.
            options.ciphers = sorted(options.ciphers, key=lambda name: "gcm" not in name)
            # A proxy may itself be asking the user something.
            transport.banner_timeout = transport.handshake_timeout = 120 if self._proxy else timeout
            transport.start_client(timeout=transport.banner_timeout + timeout)
            trusted = known.check(transport.get_remote_server_key(), self.prompts)
            log_in(transport, config, data, self.prompts, trusted=trusted)
            transport.set_keepalive(int(config.get("serveraliveinterval", "0")) or 30)
        except (OSError, SSHException, EOFError) as error:
            cause = self._proxy_said() or getattr(error, "strerror", None) or str(error) or "it hung up"
            raise Unreachable(
                f"Cannot connect to {config.expand('%h port %p')}: {cause}. "
                "Check that the machine is up and that ssh reaches it."
            ) from None

    def disconnect(self) -> None:
        if self.transport:
            self.transport.close()
        if self._proxy:
            (process, errors), self._proxy = self._proxy, None
            process.terminate()
            process.wait()
            errors.close()

    def _open(self, config: ssh_config.SshConfig, timeout: int) -> socket.socket:
        if command := config.proxy:
            near, far = socket.socketpair()
            errors = tempfile.TemporaryFile()  # noqa: SIM115
            with far:
                far.setblocking(True)
                process = subprocess.Popen(command, stdin=far.fileno(), stdout=far.fileno(), stderr=errors)
            self._proxy = process, errors
            return near
        direct = socket.create_connection((config.get("hostname"), int(config.get("port"))), timeout)
        send_at_once(direct)
        return direct

    def _proxy_said(self) -> str:
        if not self._proxy:
            return ""
        self._proxy[1].seek(0)
        return self._proxy[1].read().decode(errors="replace").strip()
