"""A package index on loopback, for the pips of old Pythons.

They cannot leave out what was released after a day, cannot read the JSON form that gives release days,
and may not speak today's TLS. This index does all three for them, and notes each file's hash.
"""

import html
import json
import re
import secrets
import shutil
import threading
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPResponse
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.error import HTTPError
from urllib.parse import quote, unquote, urldefrag, urljoin

from .urls import Url


@dataclass(frozen=True)
class File:
    name: str
    url: str
    sha256: str
    requires_python: str
    uploaded: str
    yanked: bool


class Index:
    def __init__(self, upstreams: list[str]) -> None:
        self.upstreams = upstreams
        self.as_of: str | None = None
        self.files: dict[str, File] = {}
        self.complaint = ""

    def page(self, project: str) -> str:
        files = next(
            (found for upstream in self.upstreams if (found := self._listing(upstream, project))), []
        )
        if self.as_of:
            if files and not any(file.uploaded for file in files):
                self.complaint = (
                    f"the package index gives no release days for {project}, and as_of needs them."
                )
            files = [file for file in files if file.uploaded and file.uploaded[:10] <= self.as_of]
        self.files |= {file.name: file for file in files}
        return "<!DOCTYPE html><html><body>\n" + "\n".join(map(_link, files)) + "\n</body></html>"

    def open(self, url: str, accept: str = "*/*") -> HTTPResponse:
        parsed = Url.parse(url)
        request = urllib.request.Request(parsed.without_login, headers={"Accept": accept})
        if parsed.login:
            request.add_unredirected_header("Authorization", parsed.authorization)
        response: HTTPResponse = urllib.request.urlopen(request, timeout=120)
        return response

    def _listing(self, upstream: str, project: str) -> list[File]:
        url = f"{upstream.rstrip('/')}/{project}/"
        try:
            with self.open(url, "application/vnd.pypi.simple.v1+json, text/html;q=0.1") as response:
                text, kind = response.read().decode(), response.headers.get_content_type()
        except HTTPError as error:
            if error.code in (403, 404):
                return []
            raise
        return _from_json(url, text) if kind.endswith("json") else _from_html(url, text)


def _from_json(url: str, text: str) -> list[File]:
    return [
        File(
            name=entry["filename"],
            url=urljoin(url, entry["url"]),
            sha256=entry["hashes"].get("sha256", ""),
            requires_python=entry.get("requires-python") or "",
            uploaded=entry.get("upload-time") or "",
            yanked=bool(entry.get("yanked")),
        )
        for entry in json.loads(text)["files"]
    ]


def _from_html(url: str, text: str) -> list[File]:
    files = []
    for tag in re.findall(r"<a\s[^>]*>", text):
        given = {name: html.unescape(value) for name, value in re.findall(r'([\w-]+)="([^"]*)"', tag)}
        address, fragment = urldefrag(urljoin(url, given.get("href", "")))
        sha256 = fragment.removeprefix("sha256=") if fragment.startswith("sha256=") else ""
        name = unquote(address.rpartition("/")[2])
        files.append(
            File(name, address, sha256, given.get("data-requires-python", ""), "", "data-yanked" in tag)
        )
    return files


def _link(file: File) -> str:
    marks = f' data-requires-python="{html.escape(file.requires_python)}"' * bool(file.requires_python)
    marks += ' data-yanked=""' * file.yanked
    checked = f"#sha256={file.sha256}" * bool(file.sha256)
    return f'<a href="../../files/{quote(file.name)}{checked}"{marks}>{html.escape(file.name)}</a>'


@contextmanager
def serving(index: Index) -> Iterator[str]:
    """Gives the index's address. It holds a secret, since the upstream's password may be behind it."""
    secret = secrets.token_hex(16)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            asked = re.fullmatch(f"/{secret}/(simple|files)/([^/]+)/?", self.path)
            try:
                if not asked:
                    self.send_error(404)
                elif asked[1] == "simple":
                    page = index.page(asked[2]).encode()
                    self._start("text/html", str(len(page)))
                    self.wfile.write(page)
                else:
                    with index.open(index.files[unquote(asked[2])].url) as response:
                        self._start("application/octet-stream", response.headers["Content-Length"])
                        shutil.copyfileobj(response, self.wfile)
            except (OSError, KeyError) as error:
                index.complaint = f"the package index could not be read: {error}"
                self.send_error(502)

        def _start(self, kind: str, length: str | None) -> None:
            self.send_response(200)
            self.send_header("Content-Type", kind)
            if length:
                self.send_header("Content-Length", length)
            self.end_headers()

        def log_message(self, format: str, *args: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/{secret}/simple"
        finally:
            server.shutdown()
