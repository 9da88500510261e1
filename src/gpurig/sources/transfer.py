"""One HTTP transfer on the controller, resumed and retried. Proxies and CAs are the environment's."""

import ssl
import time
import urllib.request
from collections.abc import Mapping
from functools import cache
from http.client import HTTPException, IncompleteRead
from typing import IO, Any
from urllib.error import HTTPError
from urllib.parse import urlsplit

from gpurig.errors import HostError
from gpurig.onhost.trust import system_bundle
from gpurig.onhost.urls import Url

_TRIES_WITHOUT_PROGRESS = 3
_KEPT = ("Content-Type", "Location", "WWW-Authenticate")


class _Redirects(urllib.request.HTTPRedirectHandler):
    """Leaves them to the client, whose relative links depend on them; but a query is often a signature."""

    def redirect_request(self, *arguments: Any) -> urllib.request.Request | None:
        return super().redirect_request(*arguments) if urlsplit(arguments[-1]).query else None


def transfer(
    url: str, headers: Mapping[str, str], body: bytes | None, file: IO[bytes], *, follow: bool, limit: int
) -> tuple[int, dict[str, str]]:
    """Writes the body to the file. Returns the status, and the headers that say what it is."""
    https = urllib.request.HTTPSHandler(context=_trusting(system_bundle()))
    opener = urllib.request.build_opener(https, *[_Redirects] * (not follow))
    most, failures = 0, 0
    while True:
        try:
            return _once(opener, _request(url, headers, body, file.tell()), file, limit)
        except (OSError, HTTPException) as error:
            failures = 0 if file.tell() > most else failures + 1
            most = max(most, file.tell())
            if failures == _TRIES_WITHOUT_PROGRESS:
                raise failure(url, getattr(error, "reason", error)) from None
            time.sleep(failures / 2)


def failure(url: str, cause: object) -> HostError:
    return HostError(
        f"The controller could not download {Url.parse(url)} ({cause}). "
        "Check its network, or name a mirror under [mirrors]."
    )


@cache
def _trusting(bundle: str | None) -> ssl.SSLContext:
    context = ssl.create_default_context()
    if bundle:
        context.load_verify_locations(bundle)
    return context


def _request(url: str, headers: Mapping[str, str], body: bytes | None, start: int) -> urllib.request.Request:
    parsed = Url.parse(url)
    others = {"User-Agent": "gpurig", **headers, **({"Range": f"bytes={start}-"} if start else {})}
    authorization = others.pop("Authorization", parsed.authorization)
    request = urllib.request.Request(parsed.without_login, body, others)
    if authorization:
        request.add_unredirected_header("Authorization", authorization)
    return request


def _once(
    opener: urllib.request.OpenerDirector, request: urllib.request.Request, file: IO[bytes], limit: int
) -> tuple[int, dict[str, str]]:
    try:
        response = opener.open(request, timeout=60)
    except HTTPError as refusal:
        if refusal.code >= 500 or refusal.code == 429:
            raise
        response = refusal
    with response:
        if response.status != 206:
            file.seek(0)
            file.truncate()
        while chunk := response.read1(1 << 20):
            if limit and file.tell() + len(chunk) > limit:
                if response.status >= 400:
                    return response.status, {}
                raise failure(request.full_url, f"it is larger than the expected {limit:,} bytes")
            file.write(chunk)
        if response.length:
            raise IncompleteRead(b"", response.length)
    kept = {name: response.headers[name] for name in _KEPT if name in response.headers}
    return (200 if response.status == 206 else response.status), kept
