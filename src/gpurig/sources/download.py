"""A file that a host needs."""

from dataclasses import dataclass

from gpurig.onhost.urls import Url


@dataclass(frozen=True)
class Download:
    name: str
    location: str  # an address, or the path of a file on the controller
    sha256: str
    size: int = 0  # 0: not known ahead

    @property
    def is_remote(self) -> bool:
        return "://" in self.location

    @property
    def url(self) -> str:
        """`location` for curl, which takes the first @ for the end of the password."""
        return Url.parse(self.location).text
