"""What goes with a toolkit or a driver: a compiler, the samples, and the container toolkit."""

import json
import subprocess

import pytest

from tests.lab import images, repositories, standins
from tests.lab.debian_source import debian_source
from tests.lab.repositories import Package

SAMPLES = (
    "n/nvidia-cuda-samples/nvidia-cuda-samples_11.8~dfsg-2_all.deb",
    "fad5e89ead99dfbd55124180eb56db8e2cea35cedff8e5295e9a23baf73d4134",
    "contrib",
)
NVCC = 'source = "conda-forge"\ncomponents = ["cuda-nvcc-impl", "cuda-cudart-dev"]\n'


def test_field_case_12_and_samples_that_belong_to_each_user(host, gpurig):
    host.ssh("touch /tmp/cuda-installer.log", "guest")
    stack = '[profile]\nusers = ["ops", "guest"]\n[[cuda]]\nversion = "10.2"\narchive = "run"\nsamples = true\ncompiler = false'
    gpurig.stack(stack, run=standins.runfile("10.2"))
    gpurig.repairs()
    for user in ("ops", "guest"):
        assert host.ssh("NVIDIA_CUDA-10.2_Samples/bin/vectorAdd", user) == "vectorAdd\n"
        assert host.ssh(f"find NVIDIA_CUDA-10.2_Samples ! -user {user} -o ! -writable", user) == ""
    host.ssh(
        'cd NVIDIA_CUDA-10.2_Samples && rm -r bin && sed -i s/puts..deviceQuery/puts\\(\\"mine/ deviceQuery/*',
        "ops",
    )
    gpurig.repairs()
    assert host.ssh("NVIDIA_CUDA-10.2_Samples/bin/deviceQuery", "ops") == "mine\n"


@pytest.mark.slow
def test_real_nvcc_builds_the_real_samples_with_an_older_gcc(host, gpurig, mirror, tmp_path):
    """The host's own gcc claims to be one that CUDA 12.0 rejects."""
    (tmp_path / "samples").mkdir()
    wanted = ["*/Common/*.h", "*/deviceQuery/*", "*/vectorAdd/*", "*/bandwidthTest/*"]
    packed = subprocess.run(
        ["dpkg-deb", "--fsys-tarfile", debian_source(*SAMPLES)], check=True, capture_output=True
    )
    subprocess.run(
        ["tar", "-xo", "--wildcards", *wanted], input=packed.stdout, cwd=tmp_path / "samples", check=True
    )
    repository, _ = mirror.publish(tmp_path / "samples", "v11.8")
    # Like a real one, it fails only in CUDA's headers, and not when nvcc asks what kind it is.
    too_new = '#!/bin/sh\ncase $* in *-dumpversion) echo 15 ;; *__NVCC__*) echo unsupported GNU version >&2; exit 1 ;; *) exec /usr/bin/gcc "$@" ;; esac\n'
    repositories.lay_out({"/usr/local/bin/gcc": too_new, "/usr/local/bin/g++": too_new}, host.root)
    stack = f'[mirrors]\ncuda-samples = "{repository}"\n[[cuda]]\nversion = "12.0"\nsamples = true\n{NVCC}'
    older = {"11": 9, "12": 11, "13": 12}[images.DEBIAN]
    for user, prefix, gcc in (
        ("ops", "/usr/local", f"/usr/bin/gcc-{older}"),
        ("guest", "~/gpu", "conda-linux-gnu-gcc"),
    ):
        gpurig.stack(f'prefix = "{prefix}"\n{stack}')
        gpurig.repairs(f"{user}@gpu1")
        assert host.ssh("readlink $CUDA_HOME/nvvm/bin/gcc", user).strip().endswith(gcc)
        assert host.ssh("command -v gcc", user) == "/usr/local/bin/gcc\n"
        said = host.ssh("cd NVIDIA_CUDA-12.0_Samples/bin && ls && ./deviceQuery", user, check=False).stdout
        assert said.startswith("bandwidthTest\ndeviceQuery\nvectorAdd\n")
        assert "CUDA driver version is insufficient" in said


@pytest.mark.slow
def test_field_case_11_the_sites_docker_settings_stay(host, gpurig, mirror):
    settings = {
        "bridge": "none",
        "iptables": False,
        "ip6tables": False,
        "ip-forward": False,
        "storage-driver": "vfs",
    }
    settings |= {"runtimes": {"theirs": {"path": "/bin/true"}}}
    host.write("/etc/docker/daemon.json", json.dumps(settings))
    host.ssh(
        "apt-get -qq update; apt-get -qq -y --no-install-recommends install docker.io $(apt-cache pkgnames docker-cli)"
    )
    runtime = Package(
        "nvidia-container-toolkit", "1.20.0", {"/usr/bin/nvidia-container-runtime": "#!/bin/sh\n"}
    )
    repositories.publish_apt(mirror.folder / "stable/deb/amd64", [runtime])
    mirror.put("gpgkey", repositories.gpg("--export", "--armor"))
    gpurig.stack(f'[mirrors]\ncontainer-toolkit = "{mirror.url}"\n[driver]\ncontainer_toolkit = true')
    assert gpurig.repairs().changes[-2:] == [
        ("edit", "/etc/docker/daemon.json"),
        ("restart", "service docker"),
    ]
    merged = json.loads(host.read("/etc/docker/daemon.json"))
    assert merged["runtimes"].pop("nvidia")["path"] == "nvidia-container-runtime"
    assert merged == settings
    assert {"nvidia", "theirs"} <= set(json.loads(host.ssh("docker info --format '{{json .Runtimes}}'")))
    started = host.ssh("systemctl show --property MainPID docker")
    assert gpurig.apply().changes == []
    assert host.ssh("systemctl show --property MainPID docker") == started
