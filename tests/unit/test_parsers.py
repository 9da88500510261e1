"""Probes' parsers, and the decisions that are made from them."""

import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpurig.facts.dpkg import AptSourcesProbe
from gpurig.facts.kernels import KernelsProbe, running_and_next
from gpurig.facts.paths import PathProbe
from gpurig.facts.probe import script_of
from gpurig.facts.system import SystemProbe
from gpurig.platforms import platform_of
from gpurig.script import library
from gpurig.sources import nvidia
from gpurig.versions import numbers, within

MANIFESTS = Path(__file__).parents[3] / "shared/facts/data/redist/cuda"
DEBIAN = platform_of(
    SystemProbe().read("os debian\nos_version 12\ncodename bookworm\nuname 6.1.0-9-amd64 x86_64")
)
KEY = "/usr/share/keyrings/debian-archive-keyring.gpg"


@settings(max_examples=30)
@given(
    st.lists(
        st.tuples(st.none() | st.binary(max_size=300), st.sampled_from([0, 300])), min_size=1, max_size=5
    )
)
def test_each_files_bytes_arrive_whole_from_a_shared_call(tmp_path_factory, files):
    folder = tmp_path_factory.mktemp("a b")
    probes = [PathProbe(f"{folder}/{index} 'x", most) for index, (_, most) in enumerate(files)]
    for probe, (content, _) in zip(probes, files, strict=True):
        if content is not None:
            Path(probe.path).write_bytes(content)
    program = f"{library('engine', 'facts')}\nset -eu\n{script_of(probes)}"
    output = subprocess.run(["sh"], input=program, capture_output=True, text=True, check=True).stdout
    assert [(seen.kind, seen.content) for seen in (probe.read(output) for probe in probes)] == [
        (None, b"") if content is None else ("file", content[:most]) for content, most in files
    ]


@given(st.lists(st.integers(0, 999), min_size=1, max_size=4), st.integers(1, 4))
def test_a_version_is_within_each_of_its_beginnings(parts, kept):
    version = ".".join(map(str, parts))
    assert numbers(version) == tuple(parts)
    assert within(version, ".".join(map(str, parts[:kept])))
    assert not within(version, version + "1")


@pytest.mark.parametrize(
    ("file", "text", "added"),
    [
        (
            "sources.list",
            "deb http://m/debian bookworm main # c",
            ["deb http://m/debian bookworm contrib non-free non-free-firmware"],
        ),
        (
            "sources.list",
            "deb http://m/d bookworm main contrib\ndeb http://m/d/ bookworm non-free non-free-firmware",
            [],
        ),
        (
            "vendor.list",
            "deb [signed-by=/k/vendor.gpg] http://v/debian bookworm main\n#deb http://m/d bookworm main",
            [],
        ),
        (
            "debian.sources",
            f"Types: deb deb-src\n# c\nURIs: http://m/d\nSuites: bookworm\n bookworm-backports\nComponents: main non-free-firmware\nSigned-By: {KEY}\n"
            "\nEnabled: no\nTypes: deb\nURIs: http://off\nSuites: bookworm\nComponents: main\n",
            [f"deb [signed-by={KEY}] http://m/d bookworm contrib non-free"],
        ),
    ],
)
def test_non_free_is_added_only_to_debians_own_archives_that_lack_it(file, text, added):
    assert DEBIAN.driver_sources(AptSourcesProbe().read(f"\1/etc/apt/{file}\1{text}")) == added


def test_field_case_2_headers_for_the_running_and_the_next_kernel():
    releases = ["6.1.0-10-cloud-amd64", "6.1.0-8-cloud-amd64", "6.1.0-9-cloud-amd64"]
    kernels = KernelsProbe().read("".join(f"\nkernel {release}\nbootable\n" for release in releases))
    needing = [kernel.release for kernel in running_and_next(kernels, "6.1.0-8-cloud-amd64")]
    assert [
        *map(DEBIAN.headers_of, needing),
        *DEBIAN.future_headers(needing, ["linux-image-cloud-amd64"]),
    ] == [
        "linux-headers-6.1.0-8-cloud-amd64",
        "linux-headers-6.1.0-10-cloud-amd64",
        "linux-headers-cloud-amd64",
    ]


@pytest.mark.skipif(not MANIFESTS.is_dir(), reason="NVIDIA's manifests are not beside this checkout")
@pytest.mark.parametrize("release", ["11.8.0", "12.9.1", "13.0.2"])
@pytest.mark.parametrize("arch", ["x86_64", "aarch64"])
def test_real_manifests_give_a_toolkit_and_never_the_driver(release, arch, monkeypatch):
    monkeypatch.setattr(
        nvidia.controller, "document", lambda url: (MANIFESTS / url.rpartition("/")[2]).read_bytes()
    )
    files = nvidia.toolkit_archives(release, arch, None, None)
    names = {file.name.partition("-")[0] for file in files}
    assert {"cuda_nvcc", "cuda_cudart", "cuda_cccl", "cuda_cupti", "libcublas", "libcusolver"} <= names
    assert ({"libnvvm", "cuda_crt"} <= names) is (release == "13.0.2")
    assert not names & {
        "nvidia_driver",
        "fabricmanager",
        "libnvidia_nscq",
        "cuda_compat",
        "nsight_systems",
        "imex",
    }
    assert all(file.size > 0 and len(file.sha256) == 64 for file in files)
