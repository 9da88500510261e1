"""Reads what an environment holds: its distributions, and the CUDA libraries that they are linked to."""

import re
from importlib.metadata import Distribution
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.dynamic import DynamicSegment
from elftools.elf.elffile import ELFFile

from .pins import canonical

_CUDA_LIBRARY = re.compile(
    r"lib(cudart|cublas|cublasLt|cudnn|cufft|curand|cusolver|cusparse|cupti|nvrtc|nvToolsExt)\.so\.[\d.]+"
)


def site_packages(env: Path) -> Path | None:
    return next(
        (path for path in env.glob("lib/python*/site-packages") if not path.parent.is_symlink()), None
    )


def distributions(env: Path) -> dict[str, Distribution]:
    folder = site_packages(env)
    found = Distribution.discover(path=[str(folder)]) if folder else ()
    return {canonical(each.name): each for each in found if "Name" in each.metadata}


def cuda_needs(env: Path) -> list[str]:
    """The CUDA libraries that the environment's own libraries need and do not bring along."""
    libraries = [path for path in env.rglob("*.so*") if not path.is_dir()]
    needed = {name for path in libraries if not path.is_symlink() for name in _needed(path)}
    return sorted(
        name for name in needed - {path.name for path in libraries} if _CUDA_LIBRARY.fullmatch(name)
    )


def _needed(library: Path) -> list[str]:
    try:
        with library.open("rb") as file:
            segments = [each for each in ELFFile(file).iter_segments() if isinstance(each, DynamicSegment)]
            return [str(vars(tag)["needed"]) for each in segments for tag in each.iter_tags("DT_NEEDED")]
    except ELFError:
        return []
