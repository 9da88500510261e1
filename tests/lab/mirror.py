"""A web server on loopback that stands for NVIDIA's, Bazel's and TensorFlow's."""

import hashlib
import os
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote

_PIECE = 1 << 17


class Mirror:
    def __init__(self, folder, tls=None):
        self.folder = folder
        self.requests = []  # (path, first byte asked for, Authorization header)
        self.redirects = {}  # folder -> the address that has the files which are not here
        self.spoil = []  # what happens to the next files: "cut" half-way, or "corrupt"
        self.bytes_per_second = None  # for all its clients together
        self.sent, self._free_at, self._turn = 0, 0.0, threading.Lock()
        self.flowing = threading.Event()  # while clear, every file stalls half-way
        self.flowing.set()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self._server.mirror = self
        self._server.handle_error = lambda *client_that_hung_up: None
        self.url = f"http{'s' * bool(tls)}://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def put(self, path, content):
        """Returns the address and the sha256."""
        file = self.folder / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
        return f"{self.url}/{path}", hashlib.sha256(content).hexdigest()

    def publish(self, folder, tag):
        """Serves a folder as a git repository. Returns its address and the commit."""

        def git(*arguments):
            identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
            return subprocess.run(
                ["git", *identity, *arguments], cwd=folder, check=True, capture_output=True, text=True
            )

        for step in (["init"], ["add", "."], ["commit", "-m", "source"], ["tag", tag]):
            git(*step)
        git("clone", "--bare", ".", self.folder / f"{folder.name}.git")
        return f"{self.url}/{folder.name}.git", git("rev-parse", "HEAD").stdout.strip()

    def send(self, content, to):
        for start in range(0, len(content), _PIECE):
            piece = content[start : start + _PIECE]
            with self._turn:
                seconds = len(piece) / self.bytes_per_second if self.bytes_per_second else 0
                # Like a router's queue, a little credit makes up for a late wake-up.
                mine = self._free_at = max(self._free_at, time.monotonic() - 0.05) + seconds
                self.sent += len(piece)
            time.sleep(max(0, mine - time.monotonic()))
            to.write(piece)

    def close(self):
        self.flowing.set()
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        mirror = self.server.mirror
        start = int(self.headers.get("Range", "bytes=0-")[6:].partition("-")[0] or 0)
        mirror.requests.append((self.path, start, self.headers.get("Authorization")))
        if self.path.startswith("/private") and not self.headers.get("Authorization"):
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="lab"')
            return self.end_headers()
        if ".git/" in self.path:
            return self.do_POST()
        file = mirror.folder / unquote(self.path.partition("?")[0]).lstrip("/")
        top = next((top for top in mirror.redirects if f"{unquote(self.path)}/".startswith(f"/{top}/")), None)
        if top and not file.is_file():
            self.send_response(302)
            self.send_header("Location", mirror.redirects[top] + self.path[len(quote(top)) + 2 :])
            return self.end_headers()
        file = file / "index.html" if file.is_dir() else file
        if not file.is_file():
            return self.send_error(404)
        content = file.read_bytes()
        self.send_response(206 if start else 200)
        if start:
            self.send_header("Content-Range", f"bytes {start}-{len(content) - 1}/{len(content)}")
        self.send_header(
            "Content-Type", "text/html" if file.suffix == ".html" else "application/octet-stream"
        )
        self.send_header("Content-Length", str(len(content) - start))
        self.end_headers()
        if self.command == "HEAD":
            return None
        half = max(start, len(content) // 2)
        spoilt = mirror.spoil.pop(0) if mirror.spoil else None
        content = content[:-1] + bytes([content[-1] ^ 1]) if spoilt == "corrupt" else content
        mirror.send(memoryview(content)[start:half], self.wfile)
        if spoilt == "cut":
            return None
        mirror.flowing.wait(120)
        return mirror.send(memoryview(content)[half:], self.wfile)

    do_HEAD = do_GET

    def do_POST(self):
        """Only git's own server gives the shallow fetches that a real one does."""
        path, _, query = self.path.partition("?")
        variables = {
            "GIT_PROJECT_ROOT": str(self.server.mirror.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
        }
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        git = subprocess.run(
            ["git", "http-backend"], input=body, env=os.environ | variables, capture_output=True
        )
        self.wfile.write(b"HTTP/1.0 200 OK\r\n" + git.stdout)

    def log_message(self, *arguments):
        pass
