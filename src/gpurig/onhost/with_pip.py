"""Installs an environment's packages with its own pip, for the Pythons that uv cannot drive."""

import os
import re
import sys
from collections.abc import Collection, Iterator
from pathlib import Path

from . import installed
from .old_index import Index, serving
from .pins import canonical, requirement_lines
from .request import Failed, Request, listed, run

_SEEDS = ("pip", "setuptools", "wheel")


def install(request: Request, stage: Path, final: Path) -> list[str]:
    """Returns the pins of what it installed."""
    if request.torch_backend and not request.torch_index:
        raise Failed(
            f"PyTorch's {request.torch_backend} wheels for Python {request.python} need mirrors.pytorch."
        )
    torch = [f"{request.torch_index}/{request.torch_backend}"] if request.torch_backend else []
    index = Index([*torch, request.index or _pips_own_index()])
    with serving(index) as address:
        os.environ.update(PIP_INDEX_URL=address, PIP_NO_CACHE_DIR="1", PIP_DISABLE_PIP_VERSION_CHECK="1")
        os.environ.update(PIP_CONFIG_FILE=os.devnull, no_proxy=f"127.0.0.1,{os.environ.get('no_proxy', '')}")
        try:
            return _through(index, request, stage, final)
        except Failed as error:
            raise Failed(index.complaint or error) from None


def _through(index: Index, request: Request, stage: Path, final: Path) -> list[str]:
    python, from_conda = str(stage / "bin/python"), installed.distributions(stage).keys()
    pip = (python, "-m", "pip")
    _seed(python, request.python)
    index.as_of = request.as_of

    def resolved(constraints: list[str]) -> list[str]:
        if request.requirements or request.wheels:
            wanted, held = listed("wanted.txt", request.requirements), listed("held.txt", constraints)
            run(*pip, "install", "-r", wanted, "-c", held, *request.wheels)
        return list(_pins(run(*pip, "freeze", capture=True), index, from_conda))

    if request.hashed:
        run(*pip, "install", "--no-deps", "-r", listed("hashed.txt", request.hashed))
    if request.locked is None:
        return request.preferring_installed(final, resolved)
    # pip checks the hashes of all lines of a file or of none, and a git source has none.
    for hashed in (True, False):
        if pins := [pin for pin in request.locked if ("--hash" in pin) == hashed]:
            run(*pip, "install", "--no-deps", "-r", request.pins_file(pins))
    if request.wheels:
        run(*pip, "install", "--no-deps", *request.wheels)
    return request.locked


def _seed(python: str, version: str) -> None:
    """The last pip that runs on this Python: older ones reject the tags of today's wheels."""
    target = ("--python-version", version, "--only-binary", ":all:")
    run(sys.executable, "-m", "pip", "download", "--quiet", *target, "--dest", "seeds", *_SEEDS)
    wheel = next(Path("seeds").absolute().glob("pip-*.whl"))
    run(python, f"{wheel}/pip", "install", "--no-index", "--find-links", "seeds", "--upgrade", *_SEEDS)


def _pins(frozen: str, index: Index, from_conda: Collection[str]) -> Iterator[str]:
    offered = [(canonical(file.name), file.sha256) for file in index.files.values() if file.sha256]
    for line in requirement_lines(frozen):
        name, _, version = line.partition("==")
        if canonical(name.split()[0]) not in from_conda and "file://" not in line:
            release = re.compile(re.escape(canonical(f"{name}-{version}")) + r"-(tar-|zip$|(\d+-)?(py|cp)\d)")
            hashes = sorted({sha256 for file, sha256 in offered if release.match(file)})
            yield " ".join([line, *(f"--hash=sha256:{each}" for each in hashes)])


def _pips_own_index() -> str:
    """Whatever this host's pip is configured to use."""
    program = (
        "from pip._internal.commands import create_command\n"
        "print(create_command('download').parse_args([])[0].index_url)"
    )
    return run(sys.executable, "-c", program, capture=True).strip()
