"""The one URL type, which decides what may be shown or stored. It is in `onhost` because hosts use it too.

The userinfo and the query are always secret. The path is secret unless the host is in `_PUBLIC_HOSTS`;
of a secret path, only a package's file name and a git commit are shown.
"""

import base64
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from urllib.parse import unquote

MASK = "***"

# The default download sites and the licences' pages. None of them takes a token in its path.
_PUBLIC_HOSTS = frozenset(
    {
        "developer.download.nvidia.com",
        "developer.nvidia.com",
        "docs.nvidia.com",
        "download.nvidia.com",
        "gfe.nvidia.com",
        "github.com",
        "nvidia.github.io",
        "www.apple.com",
        "www.nvidia.com",
    }
)
_HOST = r"(?:[\w.-]+|\[[\w:.%]+\])(?::\d+)?"
_AUTHORITY = re.compile(rf"(?:([^/?#]*)@)?({_HOST})(?=[/?#]|\Z)")
_HOST_AFTER_USERINFO = re.compile(rf"@({_HOST})(?=[/?#]|\Z)")
_LOCATION = re.compile(r"([^?#]*)([^#]*)(.*)", re.DOTALL)
_FILE_NAME = re.compile(
    r"/([^/@]+\.(?:whl|conda|zip|t?gz|t?xz|bz2|zst|tar|run|sh|dmg|pkg|xip|deb|rpm|pub|json|patch|diff"
    r"|sha256|sha256sum))\Z"
)
_COMMIT = re.compile(r"@[0-9a-f]{40}\Z")
_PUBLIC_FRAGMENT = re.compile(r"#(?:(?:sha\d+|md5|egg|subdirectory)=[\w./\[\],-]*&?)+")
_URL_IN_TEXT = re.compile(r"(?<![a-z0-9+])[a-z0-9+]++://\S+", re.IGNORECASE)
# urllib3, and therefore pip, reports the path and the query of a failed request without the scheme.
_PATH_IN_TEXT = re.compile(r"(?<=with url: )/\S+")


@dataclass(frozen=True, repr=False)
class Url:
    """A URL's components. `str` and `repr` are redacted; `text` is the complete URL."""

    scheme: str  # empty if the text is not a URL, such as git's user@host:path
    userinfo: str | None
    host: str  # with its port; empty if there is none or it cannot be determined
    path: str
    query: str  # with its "?"
    fragment: str  # with its "#"

    @staticmethod
    def parse(text: str) -> "Url":
        """Never fail. A password may hold / ? # or @ unencoded if only one host can follow it."""
        scheme, separator, rest = text.partition("://")
        if not separator:
            return Url("", None, "", text, "", "")
        userinfo, host = None, ""
        if authority := _AUTHORITY.match(rest):
            userinfo, host, rest = authority[1], authority[2], rest[authority.end() :]
        elif not rest.startswith("/") and len(hosts := list(_HOST_AFTER_USERINFO.finditer(rest))) == 1:
            userinfo, host, rest = rest[: hosts[0].start()], hosts[0][1], rest[hosts[0].end() :]
        location = _LOCATION.fullmatch(rest)
        assert location
        return Url(scheme, userinfo, host, location[1], location[2], location[3])

    @property
    def text(self) -> str:
        """The complete URL, with the delimiters in its userinfo percent-encoded as every client needs."""
        userinfo = re.sub(r"[/?#@\[\]\\]", lambda found: f"%{ord(found[0]):02X}", self.userinfo or "")
        authority = self.host if self.userinfo is None else f"{userinfo}@{self.host}"
        scheme = f"{self.scheme}://" if self.scheme else ""
        return f"{scheme}{authority}{self.path}{self.query}{self.fragment}"

    @property
    def login(self) -> str:
        """`user:password`, percent-encoded, for HTTP and gRPC; otherwise empty. An SSH user is no secret."""
        if not self.userinfo or not self.scheme.lower().removeprefix("git+").startswith(("http", "grpc")):
            return ""
        encoded = Url.parse(self.text).userinfo or ""
        return encoded if ":" in encoded else f"{encoded}:"

    @property
    def authorization(self) -> str:
        """The value of the Authorization header for `login`, or an empty string."""
        return format_basic_authorization(self.login) if self.login else ""

    @property
    def without_login(self) -> str:
        """The URL for a client that receives `login` separately. It can still hold secrets."""
        return replace(self, userinfo=None).text if self.login else self.text

    @property
    def file_name(self) -> str | None:
        """The last path segment if it has the extension of a package file. Any other can be a token."""
        found = _FILE_NAME.search(self.path)
        return found[1] if found else None

    @property
    def public_name(self) -> str | None:
        """The last path segment, unless it is secret."""
        name = self.path.rpartition("/")[2]
        return name if name and Url.parse(self.redacted).path.endswith(f"/{name}") else self.file_name

    @property
    def commit(self) -> str | None:
        """The commit id of a pip requirement's `git+https://host/project@COMMIT`."""
        found = _COMMIT.search(self.path) if self.scheme.startswith("git+") else None
        return found[0][1:] if found else None

    @property
    def has_secrets(self) -> bool:
        return self.redacted != self.text

    @property
    def redacted(self) -> str:
        """The URL with `***` for each secret component. Redacting it again changes nothing."""
        if not self.scheme or (not self.host and self.path.startswith("/") and not self.query):
            return self.text
        commit = f"@{self.commit}" if self.commit else ""
        path = self.path.removesuffix(commit)
        if self.scheme.endswith("ssh") and self.host and ":" not in (self.userinfo or "") and not self.query:
            return self.text  # SSH authenticates with a key, and takes no token.
        is_public = self.host.lower() in _PUBLIC_HOSTS and "://" not in path
        # In user:123/pass@host and user:p@ss/word@host, what parses as the host is a part of the password.
        if not self.host or (not is_public and "@" in path + self.query + self.fragment):
            return f"{self.scheme}://{MASK}/{MASK}{commit}" if commit else f"{self.scheme}://{MASK}"
        if not is_public and path.strip("/") and path != f"/{self.file_name}":
            path = f"/{MASK}/{self.file_name}" if self.file_name else f"/{MASK}"
        query = f"?{MASK}" if self.query else ""
        is_public_fragment = not self.fragment or _PUBLIC_FRAGMENT.fullmatch(self.fragment)
        fragment = self.fragment if is_public_fragment else f"#{MASK}"
        userinfo = None if self.userinfo is None else MASK
        return Url(self.scheme, userinfo, self.host, path + commit, query, fragment).text

    def __str__(self) -> str:
        return self.redacted

    def __repr__(self) -> str:
        return f"Url({self.redacted!r})"


def format_basic_authorization(login: str) -> str:
    """Return the value of an Authorization header for a percent-encoded `user:password`."""
    return f"Basic {base64.b64encode(unquote(login).encode()).decode()}"


def replace_urls(text: str, convert: Callable[[Url], str]) -> str:
    """Return `text` with `convert` applied to each URL in it. A URL ends at the next whitespace."""
    return _URL_IN_TEXT.sub(lambda found: convert(Url.parse(found[0])), text) if "://" in text else text


def redact_urls(text: str) -> str:
    """Return `text` as it may be shown, or stored where other users can read it."""

    def redact(found: re.Match[str]) -> str:
        url = found[0].rstrip(".,;:)>'\"`")
        return Url.parse(url).redacted + found[0][len(url) :]

    return _PATH_IN_TEXT.sub(f"/{MASK}", _URL_IN_TEXT.sub(redact, text) if "://" in text else text)


def strip_credentials(text: str) -> str:
    """Remove each URL's userinfo and query, so that a hash of `text` outlasts a change of password.

    The paths remain, so the result must not be shown or stored where other users can read it.
    """
    return replace_urls(text, lambda url: replace(url, userinfo=None, query="").text)


def normalize_urls(text: str) -> str:
    """Percent-encode each userinfo that has / ? or #. Raise ValueError, without the URL, for an invalid host.

    Any other URL stays as it was typed, because input keys depend on it.
    """

    def normalize(found: re.Match[str]) -> str:
        url = Url.parse(found[0])
        if not url.host and not url.path.startswith("/"):
            raise ValueError(
                "the URL has no valid host and port. In a password, write / as %2F, ? as %3F, # as %23 "
                "and @ as %40"
            )
        return url.text if re.search("[/?#]", url.userinfo or "") else found[0]

    return _URL_IN_TEXT.sub(normalize, text)
