"""A download stops at its known size, and its failure shows no token."""

from base64 import b64encode

import pytest

from tests.lab import standins

OVERSIZE = 64 << 20


@pytest.mark.parametrize("options", [(), ("--via-controller",)], ids=["host", "controller"])
def test_a_download_stops_at_its_known_size(host, gpurig, mirror, options):
    standins.publish_redist(
        mirror, "12.9.1", {"cuda_nvcc": {"bin/nvcc": standins.nvcc("12.9") + f"# {options}"}}
    )
    (archive,) = mirror.folder.rglob("*.tar.xz")
    size = archive.stat().st_size
    with archive.open("r+b") as file:
        file.truncate(OVERSIZE)
    (mirror.folder / "tokenZq9").symlink_to(".")
    url = mirror.url.replace("://", "://me:a/Zq9@")
    gpurig.stack(f'mirrors.nvidia = "{url}/tokenZq9"\n[[cuda]]\nversion = "12.9.1"\ncompiler = false')
    outcome = gpurig.apply("gpu1", *options, status=1)
    assert "larger than the expected" in outcome.host["error"] and str(size % 1000) in outcome.host["error"]
    assert mirror.sent < OVERSIZE / 2  # Socket buffers take a few MiB.
    assert host.ssh("find /usr/local -name '*.part'") == ""
    assert "Zq9" not in outcome.stdout + outcome.stderr
    assert {header for _, _, header in mirror.requests} == {"Basic " + b64encode(b"me:a/Zq9").decode()}
