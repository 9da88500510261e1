"""A proxy on the controller for the hosts' package managers. It fetches each thing once, or has a bundle.

It ends their TLS itself, or it could keep nothing; its own connections upstream are checked as usual.
"""

import hashlib
import hmac
import secrets
import shutil
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import urlsplit

from gpurig.errors import HostError
from gpurig.onhost.urls import format_basic_authorization
from gpurig.sources import controller
from gpurig.sources.certificates import Authority
from gpurig.sources.supply import NotInBundle, Supply

# Without the others, each answer is the whole file, as it is.
_DECIDING = ("Accept", "Content-Type", "Content-Encoding", "Git-Protocol")
_PASSED_ON = (*_DECIDING, "Authorization", "User-Agent")
_MAX_BODY = 16 << 20


class Relay(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, supply: Supply) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.supply, self.authority = supply, Authority()
        # Other users of a host, or of the controller, can reach the port too.
        self.login = f"gpurig:{secrets.token_hex(16)}"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A client that hangs up reports that itself."""


class _Handler(BaseHTTPRequestHandler):
    server: Relay
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    _site = ""  # set inside a tunnel

    def do_CONNECT(self) -> None:
        if self._admitted():
            self._site = f"https://{self.path.removesuffix(':443')}"
            self.send_response(200)
            self.end_headers()
            self.finish()
            context = self.server.authority.context_for(urlsplit(self._site).hostname or "")
            with context.wrap_socket(self.request, server_side=True) as self.request:
                self.setup()
                self.handle()
            self.close_connection = True

    def do_GET(self) -> None:
        if not self._admitted():
            return
        address = self._site + self.path
        length = int(self.headers.get("Content-Length", 0))
        if urlsplit(address).scheme not in ("http", "https") or not 0 <= length <= _MAX_BODY:
            self.send_error(400)
            return
        body = self.rfile.read(length) if self.command == "POST" else None
        headers = {name: self.headers[name] for name in _PASSED_ON if name in self.headers}
        details = [[headers.get(name) for name in _DECIDING], body and hashlib.sha256(body).hexdigest()]
        try:
            reply = self.server.supply.reply(
                address, details, partial(controller.request, address, headers, body, follow=False)
            )
        except HostError as error:
            lacking = isinstance(error, NotInBundle)
            self.send_error(404 if lacking else 502, "Not in the bundle" if lacking else None, str(error))
            return
        path = controller.cache_folder("files") / reply.sha256
        self.send_response(reply.status)
        for name, value in (reply.headers | {"Content-Length": str(path.stat().st_size)}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            with path.open("rb") as file:
                shutil.copyfileobj(file, self.wfile, 1 << 18)

    do_HEAD = do_POST = do_GET

    def _admitted(self) -> bool:
        given = self.headers.get("Proxy-Authorization", "").encode(errors="replace")
        if self._site or hmac.compare_digest(given, format_basic_authorization(self.server.login).encode()):
            return True
        self.send_response(407)
        self.send_header("Proxy-Authenticate", 'Basic realm="gpurig"')
        self.send_header("Content-Length", "0")
        self.end_headers()
        return False

    def log_message(self, format: str, *arguments: Any) -> None:
        """Addresses can hold tokens."""
