"""Installs an environment's packages with uv, for Python 3.8 and later."""

import os
import shutil
import sys
from pathlib import Path

from . import installed
from .pins import canonical, requirement_lines, uv_sources
from .request import Request, listed, run


def install(request: Request, stage: Path, final: Path) -> list[str]:
    """Returns the pins of what it installed."""
    cache = Path("uv").absolute()
    os.environ.update(UV_CACHE_DIR=str(cache), UV_PYTHON_DOWNLOADS="never", UV_NO_PROGRESS="1")
    os.environ.update(uv_sources(request.index, request.torch_index, request.torch_backend, request.as_of))
    from_conda = {name: each.version for name, each in installed.distributions(stage).items()}
    # A local wheel is resolved with the rest, but is no part of what a lock can pin.
    local = [canonical(Path(wheel).name.partition("-")[0]) for wheel in request.wheels]

    def uv(verb: str, *arguments: str) -> str:
        program = str(Path(sys.executable).with_name("uv"))
        return run(program, "pip", verb, "--python", str(stage / "bin/python"), *arguments, capture=True)

    def resolved(constraints: list[str]) -> list[str]:
        wanted = listed(
            "wanted.in", [*request.requirements, *(Path(each).as_uri() for each in request.wheels)]
        )
        held = listed(
            "held.txt", [*constraints, *(f"{name}=={version}" for name, version in from_conda.items())]
        )
        options = ["--generate-hashes", "--no-header", "--no-annotate"]
        options += [f"--no-emit-package={name}" for name in (*local, *from_conda)]
        return requirement_lines(uv("compile", *options, wanted, "-c", held))

    if request.hashed:
        uv("install", "--no-deps", "-r", listed("hashed.txt", request.hashed))
    pins = request.preferring_installed(final, resolved) if request.locked is None else request.locked
    if pins or request.wheels:
        uv("install", "--no-deps", "--compile-bytecode", "-r", request.pins_file(pins), *request.wheels)
    # Its files are hard links to the environment's, whose ctime must not move after the receipt.
    shutil.rmtree(cache, ignore_errors=True)
    return pins
