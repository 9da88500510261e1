"""The makers' own downloads, from a mirror in their layouts."""

import random
import socket
from pathlib import Path

import pytest
import rattler

from tests.lab import standins
from tests.lab.standins import LinkTo

COMPONENTS = {
    "cuda_nvcc": lambda: {"bin/nvcc": standins.nvcc("12.9"), "include/crt/host_config.h": ""},
    "cuda_cudart": lambda: {
        "include/cuda.h": "",
        "lib/libcudart.so.12.9.79": standins.library("libcudart.so.12"),
        "lib/libcudart.so": LinkTo("libcudart.so.12.9.79"),
        "lib/stubs/libcuda.so": standins.library("libcuda.so.1"),
    },
    "cuda_cupti": lambda: {"lib/libcupti.so.12": standins.library("libcupti.so.12")},
    "nvidia_driver": lambda: {"lib/libcuda.so.1": "never wanted"},
    "fabricmanager": lambda: {"bin/nv-fabricmanager": "never wanted"},
}


def redist_stack(gpurig, mirror, top="", more=""):
    standins.publish_redist(mirror, "12.9.1", {name: members() for name, members in COMPONENTS.items()})
    gpurig.stack(f'{top}\n[mirrors]\nnvidia = "{mirror.url}"\n[[cuda]]\nversion = "12.9.1"\n{more}')


def test_cuda_by_manifest_in_the_usual_layout(host, gpurig, mirror):
    redist_stack(gpurig, mirror)
    gpurig.apply()
    seen = host.inspect()
    for path in ("bin/nvcc", "include/cuda.h", "lib64/libcudart.so.12", "extras/CUPTI/lib64/libcupti.so.12"):
        assert seen.file(f"/usr/local/cuda/{path}").is_file
    assert "libcuda.so" not in seen.check_output("ldconfig -p")
    assert not any("driver" in path or "fabric" in path for path, _, _ in mirror.requests)

    asked = len(mirror.requests)
    gpurig.converged()
    assert len(mirror.requests) == asked


def test_components_can_be_chosen(host, gpurig, mirror):
    redist_stack(gpurig, mirror, more='components = ["cuda_nvc"]')
    assert "has no component cuda_nvc. It has: cuda_nvcc," in gpurig.plan(status=2).host["error"]
    redist_stack(gpurig, mirror, more='components = ["cuda_nvcc"]')
    gpurig.apply()
    assert host.ssh("ls /usr/local/cuda/lib64/ /usr/local/cuda/bin/nvcc").split()[0].endswith("nvcc")
    assert not host.path("/usr/local/cuda-12.9/include/cuda.h").exists()


def test_cudnn_from_nvidia_is_checked_against_the_catalog(host, gpurig, mirror):
    redist_stack(gpurig, mirror, more='cudnn = "9.10.2"')
    name = "cudnn-linux-x86_64-9.10.2.21_cuda12-archive.tar.xz"
    mirror.put(f"compute/cudnn/redist/cudnn/linux-x86_64/{name}", standins.cudnn("9.10.2"))
    assert "but d0defcbc4c6dad711ff4cb66d254036a300c" in gpurig.apply(status=1).host["error"]


def test_a_bare_host_without_root_is_fed_by_the_controller(lab, gpurig, mirror):
    host = lab.start("bare")
    url, sha256 = mirror.put("toolkit.tgz", standins.toolkit("10.2"))
    gpurig.stack(f'prefix = "~/gpu"\n[[cuda]]\nversion = "10.2"\narchive = "{url}"\nsha256 = "{sha256}"')
    assert gpurig.apply("guest@gpu1").findings[-1] == "missing-command"
    assert "release 10.2" in host.ssh("nvcc -V", "guest")


def test_bazel_release_files(host, gpurig, mirror):
    _, sha256 = mirror.put("7.4.1/bazel-7.4.1-linux-x86_64", standins.bazel("7.4.1"))
    gpurig.stack(f'mirrors.bazel = "{mirror.url}"\nbazel.version = "7.4.1"')
    assert "no checksum" in gpurig.plan(status=2).host["error"]
    mirror.put("7.4.1/bazel-7.4.1-linux-x86_64.sha256", f"{sha256}  bazel-7.4.1-linux-x86_64\n".encode())
    gpurig.apply()
    assert host.ssh("bazel --version", "guest") == "bazel 7.4.1\n"


def test_a_bazel_of_another_version_is_refused(host, gpurig):
    gpurig.stack('[bazel]\nversion = "6.5.0"\narchive = "b"', b=standins.bazel("6.5.01"))
    assert "the file is bazel 6.5.01, but the stack says 6.5.0" in gpurig.apply(status=1).host["error"]


def test_an_old_bazel_comes_from_its_installer_with_a_real_jdk_8(host, gpurig, mirror):
    installer = standins.bazel_installer(
        '#!/bin/sh\n[ "$2" != version ] || exec echo Build label: 0.4.5\nexec "$JAVA_HOME/bin/javac" -version 2>&1\n'
    )
    _, sha256 = mirror.put("0.4.5/bazel-0.4.5-installer-linux-x86_64.sh", installer)
    gpurig.stack(f'mirrors.bazel = "{mirror.url}"\n[bazel]\nversion = "0.4.5"\nsha256 = "{sha256}"')
    gpurig.apply()
    assert host.ssh("bazel", "guest").startswith("javac 1.8.")


@pytest.mark.parametrize("version", ["8.0", "11.2"])
def test_a_runfile_of_either_era_also_beside_another_users_log(host, gpurig, version):
    host.ssh("touch /tmp/cuda-installer.log", "guest")
    gpurig.stack(f'[[cuda]]\nversion = "{version}"\narchive = "run"', run=standins.runfile(version))
    gpurig.apply()
    assert f"release {version}" in host.ssh("nvcc -V", "ops")
    assert (
        host.ssh("cd /usr/local/cuda; cat cuda.pc absolute.h; find . ! -user root")
        == f"cudaroot=/usr/local/cuda-{version}\n/* {version} */\n"
    )


def test_cudnn_stays_whole_when_its_toolkit_changes_source_and_layout(host, gpurig, mirror):
    cudnn = 'cudnn = { version = "9.10.2", archive = "cudnn" }'
    (gpurig.folder / "cudnn").write_bytes(standins.cudnn("9.10.2"))
    redist_stack(gpurig, mirror, more=cudnn)
    gpurig.apply()
    bundled = {"lib64/libcudnn.so.8.9.7": standins.library("libcudnn.so.8")}
    gpurig.stack(
        f'[[cuda]]\nversion = "12.9"\narchive = "tree"\n{cudnn}', tree=standins.toolkit("12.9", extra=bundled)
    )
    gpurig.repairs()
    assert (
        host.ssh("find /usr/local/cuda/ -type f -name 'libcudnn.so*'")
        == "/usr/local/cuda/lib64/libcudnn.so.9.10.2\n"
    )


def test_conda_forge_through_a_mirror_with_a_password(host, gpurig, mirror):
    mirror.redirects["channel"] = str(rattler.Channel("conda-forge").base_url)
    url = mirror.url.replace("://", "://me:hunter2@")
    gpurig.stack(
        f'mirrors.conda-forge = "{url}/channel"\n[[cuda]]\nversion = "12.9"\nsource = "conda-forge"\ncomponents = ["cuda-cudart"]'
    )
    assert "hunter2" not in gpurig.apply().stdout
    assert host.inspect().file("/usr/local/cuda/lib64/libcudart.so.12").is_file
    assert not any(
        b"hunter2" in file.read_bytes()
        for file in Path(gpurig.environment["XDG_CACHE_HOME"]).rglob("*.info.json")
    )
    assert any("cuda-cudart" in path for path, _, _ in mirror.requests)
    assert all(credentials for _, _, credentials in mirror.requests)


@pytest.fixture
def thin_line(lab, gpurig, mirror, tmp_path):
    """Three hosts, and a toolkit that the mirror takes six seconds to send once. Gives its size."""
    content = standins.toolkit("10.2", extra={"filler": random.Random(0).randbytes(12 << 20)})
    url, sha256 = mirror.put("toolkit.tgz", content)
    gpurig.stack(f'cuda = {{ version = "10.2", compiler = false, archive = "{url}", sha256 = "{sha256}" }}')
    gpurig.environment["XDG_CACHE_HOME"] = str(tmp_path / "cache")
    mirror.bytes_per_second = len(content) / 6
    for _ in range(3):
        lab.start()
    return len(content)


def test_hosts_that_share_a_thin_line_get_a_file_through_the_controller(thin_line, gpurig, mirror):
    gpurig.apply("gpu1,gpu2,gpu3")
    assert mirror.sent < 2.5 * thin_line
    gpurig.converged("gpu3")


def test_they_go_on_by_themselves_where_the_controller_cannot_fetch(thin_line, gpurig, mirror):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        gpurig.apply(
            "gpu1,gpu2", http_proxy=f"http://127.0.0.1:{deaf.getsockname()[1]}", no_proxy="", NO_PROXY=""
        )
    assert sorted(bool(start) for _, start, _ in mirror.requests) == [False, False, True, True]
    gpurig.converged("gpu2")
