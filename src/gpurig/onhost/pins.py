"""Exact requirement lines, the stored form of their URLs, and the settings under which uv makes them."""

import base64
import hashlib
import json
import re
from collections.abc import Collection, Iterable
from dataclasses import replace

from .urls import Url, replace_urls, strip_credentials

_URL_REQUIREMENT = re.compile(r"(?P<name>[\w.-]+)\s*(?:\[[^\]]*\]\s*)?@\s*(?P<url>\S+)(?P<marker>.*)")


def uv_sources(
    index: str | None, torch_index: str | None, backend: str | None, as_of: str | None
) -> dict[str, str]:
    """uv's settings go in its environment, where a mirror's password does not show in the process list."""
    settings = {
        "UV_DEFAULT_INDEX": index,
        "UV_INDEX": torch_index and backend and f"{torch_index}/{backend}",
        "UV_TORCH_BACKEND": None if torch_index else backend,
        "UV_EXCLUDE_NEWER": as_of and f"{as_of}T23:59:59Z",
    }
    return {name: value for name, value in settings.items() if value}


def requirement_lines(text: str) -> list[str]:
    joined = (" ".join(line.split()) for line in text.replace("\\\n", " ").splitlines())
    return [line for line in joined if line and not line.startswith("#")]


def canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def list_url_names(requirements: Iterable[str]) -> set[str]:
    """Return the canonical names of the requirements that have the form `name @ URL`."""
    return {canonical(found["name"]) for found in map(_URL_REQUIREMENT.match, requirements) if found}


def redact_package_url(url: Url) -> str:
    """Return `url` as an environment or a lock may store it. PEP 610 allows no masked login there."""
    return replace(url, userinfo=None if url.login else url.userinfo, query="").redacted


def redact_pin(pin: str, private_names: Collection[str]) -> str:
    """Return `pin` as it may be stored. `private_names` are the packages whose URLs the stack gives.

    Any other URL is from a package's world-readable metadata, and a locked install needs its path.
    """
    if list_url_names([pin]).isdisjoint(private_names):
        return strip_credentials(pin)
    return replace_urls(pin, redact_package_url)


def restore_urls(pin: str, requirements: Iterable[str]) -> list[str]:
    """Return the lines that install `pin`: the stack's own URLs for its name, at its commit and hashes."""
    if not (pinned := _URL_REQUIREMENT.match(pin)):
        return [pin]
    commit, hashes = Url.parse(pinned["url"]).commit, "".join(re.findall(r" --hash=\S+", pin))
    restored = []
    for found in map(_URL_REQUIREMENT.match, requirements):
        if found and canonical(found["name"]) == canonical(pinned["name"]):
            url = Url.parse(found["url"])
            if commit:
                url = replace(url, path=f"{url.path.rpartition('@')[0] or url.path}@{commit}")
            restored.append(f"{pinned['name']} @ {url.text}{found['marker']}{hashes}")
    return restored or [pin]


def redact_direct_url(text: str) -> str:
    """Return the content of a direct_url.json (PEP 610) without secrets; unchanged if it has none."""
    document = json.loads(text)
    redacted = redact_package_url(Url.parse(document["url"]))
    return text if redacted == document["url"] else json.dumps(document | {"url": redacted})


def format_record_row(path: str, content: str) -> str:
    """Return the row of a distribution's RECORD for the file at `path`."""
    digest = base64.urlsafe_b64encode(hashlib.sha256(content.encode()).digest()).decode().rstrip("=")
    return f"{path},sha256={digest},{len(content.encode())}"
