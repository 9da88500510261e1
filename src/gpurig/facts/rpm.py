"""RPM packages, and the repositories that dnf takes them from."""

import configparser
from dataclasses import dataclass

from gpurig.errors import HostError
from gpurig.facts.dpkg import Package
from gpurig.facts.probe import Probe


@dataclass(frozen=True)
class RpmProbe(Probe[dict[str, Package]]):
    about = "the package database"
    function = "dnf_listing"

    def read(self, output: str) -> dict[str, Package]:
        rows = map(str.split, output.splitlines())
        return {name: Package(version, name, held == "held") for name, version, _, held, _ in rows}


@dataclass(frozen=True)
class DnfReposProbe(Probe[dict[str, str]]):
    """The addresses of the enabled repositories, each with the file that names it."""

    about = "dnf's repositories"
    function = "probe_dnf_repos"

    def read(self, output: str) -> dict[str, str]:
        parts = output.split("\1")[1:]
        found: dict[str, str] = {}
        for file, text in zip(parts[::2], parts[1::2], strict=False):
            repos = configparser.ConfigParser(interpolation=None, strict=False)
            try:
                repos.read_string(text, file)
                enabled = [repo for repo in repos.values() if repo.getboolean("enabled", True)]
            except (configparser.Error, ValueError) as error:
                raise HostError(f"{file} is not a repository file ({error}). Mend or remove it.") from None
            found |= {url.rstrip("/"): file for repo in enabled for url in repo.get("baseurl", "").split()}
        return found
