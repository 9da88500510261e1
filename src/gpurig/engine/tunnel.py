"""Makes a port of the controller's loopback reachable on a host's, through the SSH connection."""

import socket
from contextlib import closing, suppress

import gevent
from paramiko import Channel, SSHException
from pyinfra.api import Host

from gpurig.engine.connector import OpenSshRules, send_at_once
from gpurig.errors import HostError


def tunnel_to(host: Host, port: int) -> int:
    """Returns the port on the host."""
    if not isinstance(host.connector, OpenSshRules) or not host.connector.transport:
        return port
    try:
        return host.connector.transport.request_port_forward(
            "127.0.0.1", 0, lambda channel, origin, server: gevent.spawn(_join, channel, port)
        )
    except SSHException:
        raise HostError(
            "The controller cannot serve this host, whose sshd refuses to forward a port. "
            "Set AllowTcpForwarding to remote or yes there."
        ) from None


def _join(channel: Channel, port: int) -> None:
    with suppress(OSError, EOFError), closing(channel), socket.create_connection(("127.0.0.1", port)) as near:
        send_at_once(near)
        pumps = [gevent.spawn(_pump, channel, near), gevent.spawn(_pump, near, channel)]
        gevent.wait(pumps, count=1)
        gevent.killall(pumps)


def _pump(source: Channel | socket.socket, sink: Channel | socket.socket) -> None:
    with suppress(OSError, EOFError):
        while data := source.recv(1 << 18):
            sink.sendall(data)
