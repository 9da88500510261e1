"""gpurig as users get it: installed outside the checkout, and run without root."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.lab.cli import BIN, CHECKOUT
from tests.lab.images import CA_BUNDLE


def copy_of_the_checkout(folder):
    listing = [
        "git",
        "-c",
        "safe.directory=*",
        "ls-files",
        "-z",
        "--cached",
        "--others",
        "--exclude-standard",
    ]
    for name in subprocess.run(
        listing, cwd=CHECKOUT, check=True, capture_output=True, text=True
    ).stdout.split("\0")[:-1]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(CHECKOUT / name, folder / name)
    return folder


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result.stdout


def assert_demo(shown):
    assert "cudnnGetVersion() = 91002" in shown
    assert "bazel 6.5.0" in shown
    assert shown.rstrip().endswith("1 host: 1 ok")


@pytest.mark.slow
@pytest.mark.parametrize("form", ["wheel", "git"])
def test_an_installed_gpurig_runs_the_demo_stack(tmp_path, mirror, form):
    source = copy_of_the_checkout(tmp_path / "source")
    if form == "wheel":
        # By way of the sdist, which is `build`'s default.
        run(BIN / "python", "-m", "build", "--installer", "uv", "--outdir", tmp_path, source)
        (package,) = tmp_path.glob("*.whl")
    else:
        mirror.publish(source, "v1")
        package = f"git+file://{mirror.folder}/source.git"
    shutil.rmtree(source)
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    run(BIN / "uv", "venv", "--python", sys.executable, tmp_path / "venv")
    run(BIN / "uv", "pip", "install", "--python", tmp_path / "venv/bin/python", package)
    home = tmp_path / "a home"
    try:
        assert_demo(run(CHECKOUT / "scripts/demo", tmp_path / "venv/bin/gpurig", home, env=environment))
    finally:
        shutil.rmtree(home, ignore_errors=True)


@pytest.mark.slow
def test_make_demo_on_a_fresh_machine_without_root(lab):
    host = lab.start("bare")
    host.ssh(
        "apt-get -qq update && DEBIAN_FRONTEND=noninteractive apt-get -qq -y --no-install-recommends install make g++ python3"
    )
    copy_of_the_checkout(host.path("/home/guest/gpurig"))
    host.ssh("chown -R guest: /home/guest")
    assert "needs Python 3.15" in host.ssh("make -s -C gpurig demo", "guest", check=False).stderr

    python = "/opt/python"
    shutil.copytree(sys.base_prefix, host.path(python), symlinks=True)
    before = host.snapshot("/etc", "/usr", "/home/guest/.bashrc", "/home/guest/.profile")
    assert_demo(host.ssh(f"PATH={python}/bin:$PATH PIP_CERT={CA_BUNDLE} make -s -C gpurig demo", "guest"))
    assert host.snapshot("/etc", "/usr", "/home/guest/.bashrc", "/home/guest/.profile") == before
