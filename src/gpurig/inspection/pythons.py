"""Anyone's Python environments: their packages, and the CUDA libraries that those bring and need."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from packaging.utils import canonicalize_name

from gpurig.facts.probe import Probe, fields, records
from gpurig.inspection.startup import Assignment, assignments


@dataclass(frozen=True)
class Distribution:
    name: str
    version: str  # empty for a checkout in develop mode
    from_index: bool  # False: from a file, a folder or a repository


@dataclass(frozen=True)
class Need:
    package: str  # its folder in site-packages
    soname: str
    found: bool  # without any LD_LIBRARY_PATH


@dataclass(frozen=True)
class PythonEnv:
    path: str
    site: str
    kind: str | None  # "virtualenv" or "conda"; None: packages for a system's Python
    python: str
    managed: bool
    selects_libraries: bool  # gpurig's hook puts its own libraries first
    own: bool  # the SSH user's, or root's
    lost_interpreter: str | None
    distributions: tuple[Distribution, ...]
    conda: Mapping[str, str]
    torch_cuda: str | None  # the CUDA that PyTorch was built with; empty: none; None: not known
    brings: Mapping[str, str]  # library -> its path
    needs: tuple[Need, ...]
    activation: tuple[Assignment, ...]

    @property
    def packages(self) -> dict[str, str]:
        return {each.name: each.version for each in self.distributions}

    def has_makers_wheel(self, name: str) -> bool:
        """The catalog describes those, and not conda's packages or someone's own build."""
        from_index = all(each.from_index for each in self.distributions if each.name == name)
        return from_index and {"torch": "pytorch"}.get(name, name) not in self.conda


def _distribution(record: str, direct: list[str]) -> Distribution:
    name, _, rest = record.rpartition(".")[0].partition("-")
    return Distribution(canonicalize_name(name), rest.partition("-")[0], bool(rest) and record not in direct)


def _env(block: str) -> PythonEnv:
    one, many = fields(block), records(block)
    conda = (re.fullmatch(r"(.+)-([^-]+)-[^-]+\.json", name) for name in many.get("conda", ()))
    needs = (line.split(" ", 2) for line in many.get("needs", ()))
    torch_cuda = re.match(r"""['"]([\d.]+)|None""", one.get("torch_cuda", ""))
    return PythonEnv(
        path=one["env"],
        site=one["site"],
        kind=one.get("kind"),
        python=one["series"],
        managed="managed" in one,
        selects_libraries="selects" in one,
        own="own" in one,
        lost_interpreter=one.get("lost"),
        distributions=tuple(_distribution(name, many.get("direct", [])) for name in many.get("record", ())),
        conda={found[1]: found[2] for found in conda if found},
        torch_cuda=(torch_cuda[1] or "") if torch_cuda else None,
        brings={path.rpartition("/")[2]: path for path in many.get("brings", ())},
        needs=tuple(dict.fromkeys(Need(package, name, at != "not found") for package, name, at in needs)),
        activation=assignments(block),
    )


def _envs(output: str) -> tuple[PythonEnv, ...]:
    return tuple(_env(block) for block in output.split("\n\n") if {"site", "series"} <= fields(block).keys())


@dataclass(frozen=True)
class PythonProbe(Probe[PythonEnv | None]):
    path: str

    function = "probe_python"

    def read(self, output: str) -> PythonEnv | None:
        return next(iter(_envs(output)), None)


@dataclass(frozen=True)
class PythonsProbe(Probe[tuple[PythonEnv, ...]]):
    """Those in the usual places, and in these folders."""

    folders: tuple[str, ...]

    about = "the Python environments"
    function = "probe_pythons"

    def read(self, output: str) -> tuple[PythonEnv, ...]:
        return _envs(output)
