"""Runs the source of the last release, from git's history, with the dependencies of this checkout."""

import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest

from tests.lab import images
from tests.lab.cli import CHECKOUT, Gpurig

RELEASED_COMMIT = "8e79d39"


def create_released_gpurig(lab, directory):
    """Return a `Gpurig` that runs the released commit. It shares `directory` with one for this checkout."""
    gpurig = Gpurig(lab, directory)
    gpurig.environment |= get_release_environment()
    return gpurig


def get_release_environment():
    """Return the variables under which the `gpurig` command runs the released commit."""
    return {"PYTHONPATH": str(_extract_release() / "src")}


def _extract_release():
    checkout = images.STORE / f"release-{RELEASED_COMMIT}"
    if checkout.is_dir():
        return checkout
    command = ["git", "-c", "safe.directory=*", "archive", RELEASED_COMMIT, "src", "templates", "deploys"]
    archive = subprocess.run(command, cwd=CHECKOUT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"This clone lacks commit {RELEASED_COMMIT}: {archive.stderr.decode().strip()}")
    with tempfile.TemporaryDirectory(dir=images.STORE) as staging:
        extracted = Path(staging, "release")
        extracted.mkdir()
        subprocess.run(["tar", "-x", "-C", extracted], input=archive.stdout, check=True)
        subprocess.run([sys.executable, "-m", "compileall", "-q", extracted / "src"], check=True)
        with suppress(OSError):  # another test process was faster
            extracted.rename(checkout)
    return checkout
