"""libvirt in namespaces of its own, so that it changes nothing on this machine, and apt's way out of them."""

import ctypes
import re
import shutil
import socket
import subprocess
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.error import HTTPError

from tests.lab import boxes, images
from tests.lab.hosts import wait_until

_START = """
ip link set lo up
mount -t tmpfs none /run
for place in etc var/lib var/log var/cache; do mkdir -p $place /$place/libvirt; mount --bind $place /$place/libvirt; done
mkdir -p /var/lib/libvirt/images
printf '%s\\n' 'user = "root"' 'group = "root"' 'security_driver = "none"' 'cgroup_controllers = []' 'namespaces = []' \\
    'remember_owner = 0' >/etc/libvirt/qemu.conf
printf '%s\\n' 'auth_unix_rw = "none"' >/etc/libvirt/libvirtd.conf
virtlogd --daemon
libvirtd --daemon
touch ready
while :; do sleep 1000 & wait; done
"""


class Libvirt:
    def __init__(self, folder):
        folder.mkdir()
        unshare = [
            "unshare",
            "--net",
            "--mount",
            "--pid",
            "--mount-proc",
            "--kill-child",
            "sh",
            "-ec",
            _START,
        ]
        self._holder = subprocess.Popen(unshare, cwd=folder)
        wait_until((folder / "ready").exists)
        pid = self._holder.pid
        self._first = Path(f"/proc/{pid}/task/{pid}/children").read_text().strip()
        self._proxy = ThreadingHTTPServer(("", 0), _AptProxy, bind_and_activate=False)
        with ThreadPoolExecutor(1) as thread:
            self._proxy.socket = thread.submit(self._listen_inside).result()
        threading.Thread(target=self._proxy.serve_forever, daemon=True).start()

    def _listen_inside(self):
        """A socket stays in the namespace that it was made in, and only this thread enters."""
        with Path(f"/proc/{self._first}/ns/net").open() as namespace:
            assert ctypes.CDLL(None).setns(namespace.fileno(), 0) == 0
        return socket.create_server(("", boxes.PROXY_PORT))

    def inside(self, folder, *command):
        return ["nsenter", "--target", self._first, "--net", "--mount", "--pid", f"--wdns={folder}", *command]

    def close(self):
        self._proxy.shutdown()
        self._proxy.server_close()
        self._holder.kill()
        self._holder.wait()


class _AptProxy(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        sources = (images.layers("bare")[0] / "etc/apt/sources.list").read_text()
        if not self.path.startswith(tuple(f"{address}/" for address in re.findall(r"http://\S+", sources))):
            return self.send_error(403)
        try:
            with urllib.request.urlopen(self.path) as response:
                self.send_response(200)
                length = response.headers["Content-Length"]
                self.send_header(*(("Content-Length", length) if length else ("Connection", "close")))
                self.end_headers()
                return shutil.copyfileobj(response, self.wfile)
        except HTTPError as error:
            return self.send_error(error.code)

    def log_message(self, *arguments):
        pass
