"""Resolves an environment's packages on the controller, for a host that does not have them yet."""

import os
import ssl
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from gpurig.errors import ImpossibleStack
from gpurig.onhost.pins import list_url_names, redact_pin, requirement_lines, uv_sources
from gpurig.onhost.trust import system_bundle
from gpurig.resolve.target import Env
from gpurig.stack.model import Mirrors
from gpurig.versions import numbers


def resolved(
    env: Env, requirements: Sequence[str], mirrors: Mirrors, arch: str, glibc: str
) -> tuple[str, ...]:
    # uv knows a fixed set of manylinux levels.
    level = numbers(glibc)[1]
    level = min(level, 40) if level >= 31 else 28 if level >= 28 else 17
    sources = uv_sources(mirrors.pypi, mirrors.pytorch, env.torch_backend, str(env.wanted.as_of or ""))
    if bundle := system_bundle() or ssl.get_default_verify_paths().cafile:
        sources["SSL_CERT_FILE"] = bundle
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "held.txt").write_text("\n".join(env.constraints))
        target = ["--python-version", env.python, "--python-platform", f"{arch}-manylinux_2_{level}"]
        options = ["--generate-hashes", "--no-header", "--no-annotate", "--python", sys.executable]
        uv = subprocess.run(
            [sys.executable, "-m", "uv", "pip", "compile", "-", "-c", "held.txt", *target, *options],
            input="\n".join(requirements),
            cwd=folder,
            env=os.environ | sources,
            capture_output=True,
            text=True,
        )
    if uv.returncode:
        raise ImpossibleStack(f"The packages of env.{env.name} cannot be resolved:\n{uv.stderr.strip()}")
    private_names = list_url_names(requirements)
    return tuple(redact_pin(pin, private_names) for pin in requirement_lines(uv.stdout))
