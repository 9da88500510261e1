"""macOS, against the strict stand-in of tests/lab/macs.py."""

import json
import tomllib

import pytest

from tests.lab import macs, repositories, standins
from tests.lab.cli import CHECKOUT


@pytest.fixture
def start(lab):
    yield lambda **how: macs.start(lab, **how)
    assert [macs.refused(host) for host in lab.hosts] == [""] * len(lab.hosts)


def built_in(gpurig, mirror, name, cudnn):
    """A built-in stack with stand-ins for its two downloads, and without its environment."""
    text = (CHECKOUT / f"deploys/stacks/{name}.toml").read_text().partition("[env.")[0]
    (toolkit,) = tomllib.loads(text)["cuda"]
    archives = f'archive = "cuda"\ncudnn = {{ version = "{toolkit["cudnn"]}", archive = "cudnn" }}'
    text = text.replace(f'cudnn = "{toolkit["cudnn"]}"', archives)
    gpurig.stack(
        f'{text}\n[mirrors]\ndrivers = "{mirror.url}"\n',
        cuda=macs.dmg(toolkit["version"]),
        cudnn=macs.cudnn(cudnn),
    )


def assert_profile(host, version):
    # Only the file that the write-ups name is read here.
    shown = host.ssh("env -i HOME=$HOME PATH=/usr/bin:/bin bash --norc -c '. ~/.bash_profile; env'", "ops")
    variables, toolkit = (
        dict(line.split("=", 1) for line in shown.splitlines()),
        f"/Developer/NVIDIA/CUDA-{version}",
    )
    assert variables["CUDA_ROOT"] == variables["CUDA_HOME"] == toolkit
    assert variables["PATH"] == f"{toolkit}/bin:/usr/bin:/bin"
    libraries = f"{toolkit}/lib:{toolkit}/extras/CUPTI/lib:/usr/local/cuda/lib"
    assert variables["DYLD_LIBRARY_PATH"] == variables["LD_LIBRARY_PATH"] == libraries


def test_theano_mac(start, gpurig, mirror):
    host = start(version="10.12.6", build="16G29", offered="8.2 8.3 9.2")
    host.ssh("echo 'export MINE=1' >real && chmod 600 real && ln -s real .bash_profile", "ops")
    built_in(gpurig, mirror, "theano-mac", "5.1.10")
    assert ("install", "command-line tools") in gpurig.repairs().changes
    assert host.read("/Library/Developer/CommandLineTools/version") == "8.2\n"
    assert_profile(host, "8.0")
    assert host.path("/home/ops/.bash_profile").is_symlink()
    assert host.path("/home/ops/real").stat().st_mode & 0o777 == 0o600
    lib = host.path("/Developer/NVIDIA/CUDA-8.0/lib")
    assert ((lib / "libcudnn.dylib").readlink().name, (lib / "libcudnn.dylib").read_text()) == (
        "libcudnn.5.dylib",
        "5.1.10",
    )
    assert not host.path("/var/mac/attached").exists()
    gpurig.converged()

    (lib / "libcudnn.dylib").unlink()
    (lib / "libcudart.8.0.dylib").write_text("Mach-0")
    (lib / "notes").write_text("mine")
    assert [action for action, _ in gpurig.repairs().changes] == ["repair", "repair"]
    assert ((lib / "libcudnn.dylib").read_text(), (lib / "libcudart.dylib").read_text()) == (
        "5.1.10",
        "Mach-O",
    )
    (backup,) = host.path("/var/lib/gpurig/backups").glob("*/Developer/NVIDIA/*/lib/libcudart.8.0.dylib")
    assert backup.read_text() == "Mach-0"
    gpurig.back("remove")
    assert sorted(lib.parent.rglob("*")) == [lib, lib / "notes"]


def test_pytorch_mac(start, gpurig, mirror):
    host = start()
    repositories.lay_out(macs.xcode("10.1"), host.path("/Applications"))
    host.write("/var/mac/selected", "/Applications/Xcode.app/Contents/Developer\n")
    macs.publish_web_drivers(mirror, {"17G3025": "387.10.10.10.40.108", "17G65": "387.10.10.10.40.105"})
    built_in(gpurig, mirror, "pytorch-mac", "7.5.0")
    assert gpurig.apply(status=3).findings == ["reboot-pending", "xcode-needed"]
    assert "387.10.10.10.40.105" in host.read("/Library/Extensions/NVDAStartupWeb.kext/Contents/Info.plist")
    assert_profile(host, "10.0")
    assert (
        host.ssh("NVIDIA_CUDA-10.0_Samples/bin/deviceQuery && touch NVIDIA_CUDA-10.0_Samples/Makefile", "ops")
        == "deviceQuery\n"
    )

    gpurig.stack(
        gpurig.file.read_text().replace('"9.4.1"', '"9.4.1"\narchive = "xcode"'),
        xcode=standins.tar(macs.xcode("9.4.1")),
    )
    assert ("reboot", "the host") in gpurig.apply("gpu1", "--reboot").changes
    assert host.read("/var/mac/selected") == "/Applications/Xcode-9.4.1.app/Contents/Developer\n"
    assert host.path("/Applications/Xcode.app").is_dir()
    gpurig.converged()

    host.write("/var/mac/build", "17G3025\n")
    assert gpurig.apply(status=3).changes == [("replace", "nvidia web driver")]
    host.write("/var/mac/build", "17G14042\n")
    assert "For macOS build 17G14042, NVIDIA has no web driver" in gpurig.apply(status=2).host["error"]
    gpurig.stack('[driver]\nversion = "none"')
    assert gpurig.apply("gpu1", "--reboot").changes == [
        ("remove", "nvidia web driver"),
        ("reboot", "the host"),
    ]


@pytest.mark.slow
def test_a_newer_mac_gets_bazel_and_a_cpu_environment(start, gpurig, mirror):
    host = start(version="14.5", build="23F79", displays="")
    channel = macs.publish_conda(mirror, ["micromamba >=2,<3"], ["python=3.12", "pip", "uv", "pyelftools"])
    path = "6.5.0/bazel-6.5.0-darwin-x86_64"
    mirror.put(f"{path}.sha256", mirror.put(path, standins.bazel("6.5.0"))[1].encode())
    stack = f'prefix = "~/g pu"\n[mirrors]\nbazel = "{mirror.url}"\nconda-forge = "{channel}"\n[driver]\n[[cuda]]\n[bazel]\nversion = "6.5.0"\n'
    gpurig.stack(stack + '[env.cpu]\npython = "3.12"\npackages = ["six"]\nkeras = { backend = "jax" }')
    applied = gpurig.apply("guest@gpu1")
    assert "CUDA cannot run on this Mac" in str(applied.host["findings"])
    assert (
        host.ssh("bazel --version; g\\ pu/envs/cpu/bin/python -c 'import six; print(six.PY3)'", "guest")
        == "bazel 6.5.0\nTrue\n"
    )
    assert json.loads(host.read("/home/guest/.keras/keras.json")) == {"backend": "jax"}
    gpurig.converged("guest@gpu1")

    host.ssh(
        "cd g\\ pu/envs/cpu && mkdir -m 700 mine && touch mine/notes && rm lib/python3.12/site-packages/six.py",
        "guest",
    )
    gpurig.repairs("guest@gpu1")
    assert (
        host.ssh("cd g\\ pu/envs/cpu && bin/python -c 'import six' && stat -f %Lp mine && ls mine", "guest")
        == "700\nnotes\n"
    )
