"""Downloads: through the controller, from bundles, and with passwords."""

import os
import time
import zipfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest

from gpurig.sources.certificates import Authority
from tests.lab import drivers, repositories, standins
from tests.lab.hosts import PASSWORD
from tests.lab.mirror import Mirror


def without_debians_archive(host):
    host.pretend_system("debian", "12")
    host.ssh("mv /etc/apt/sources.list /etc/apt/debian && rm -r /var/lib/apt/lists/*")
    return host


def test_the_mirror_serves_each_file_once_for_ten_hosts(lab, gpurig, mirror):
    names = ",".join(lab.start(offline=index == 0).name for index in range(10))
    gpurig.served_stack(mirror, "A")
    mirror.spoil = ["cut"]
    gpurig.apply(names, "--via-controller", XDG_CACHE_HOME=str(gpurig.folder / "cache"))
    assert Counter(path for path, start, _ in mirror.requests if not start) == {
        f"/A/{name}": 1 for name in ("toolkit", "cudnn", "bazel")
    }
    assert sum(start > 0 for _, start, _ in mirror.requests) == 1
    assert [host.read("/usr/local/cuda-10.2/edition") for host in lab.hosts] == ["A"] * 10


def test_a_host_resumes_by_itself_and_obeys_its_proxy_and_its_ca(host, gpurig, tmp_path):
    authority = Authority()
    private = Mirror(tmp_path / "private", authority.context_for("127.0.0.1"))
    try:
        gpurig.served_stack(private, "A")
        assert "certificate" in gpurig.apply(status=1).host["error"]
        host.write("/etc/site.pem", authority.certificate)
        host.write("/etc/environment", "SSL_CERT_FILE=/etc/site.pem\nhttps_proxy=http://127.0.0.1:9\n")
        assert "127.0.0.1 port 9" in gpurig.apply(status=1).host["error"]
        host.write("/etc/environment", "SSL_CERT_FILE=/etc/site.pem\n")
        private.spoil = ["cut"]
        gpurig.apply()
        assert [start > 0 for _, start, _ in private.requests[:2]] == [False, True]

        gpurig.served_stack(private, "B")
        controller = {"XDG_CACHE_HOME": str(tmp_path / "cache")}
        assert (
            "CERTIFICATE_VERIFY_FAILED"
            in gpurig.apply("gpu1", "--via-controller", status=1, **controller).host["error"]
        )
        gpurig.apply("gpu1", "--via-controller", SSL_CERT_FILE=str(host.path("/etc/site.pem")), **controller)
    finally:
        private.close()


@pytest.mark.slow
def test_a_bundle_provisions_a_host_without_a_network(lab, gpurig, mirror, tmp_path):
    """The driver is a stand-in, from a signed repository. Python, its installers and its package are real."""
    twin, target = (without_debians_archive(lab.start("dkms", offline=True)) for _ in range(2))
    drivers.publish(mirror, "debian12")
    secret = mirror.url.replace("//", "//user:s3cret@")
    rest = f'[mirrors]\nnvidia = "{secret}"\n[driver]\nversion = "580"\nsource = "repo"\n[env.small]\npython = "3.12"\npackages = ["six"]'
    gpurig.served_stack(mirror, "A", rest)
    for host in (twin, target):
        host.ssh("touch /usr/bin/unzip && chmod +x /usr/bin/unzip")
    assert "whose sha256 is" in gpurig.run("bundle", "gpu1", "stack.bundle", "--yes").stderr
    assert (
        "already, so the bundle would lack it"
        in gpurig.run("bundle", "gpu1", "again.bundle", "--yes", status=2).stdout
    )
    bundle = gpurig.folder / "stack.bundle"
    assert b"s3cret" not in zipfile.ZipFile(bundle).read("manifest.json")

    # This controller has an empty cache, and nothing to connect to.
    offline = {"XDG_CACHE_HOME": str(tmp_path / "empty")} | dict.fromkeys(
        ("http_proxy", "https_proxy"), "http://127.0.0.1:9"
    )
    mirror.requests.clear()
    with bundle.open("r+b") as file:
        whole = file.read(4096)
        for content, status in ((whole[:-1] + bytes([whole[-1] ^ 1]), 2), (whole, 0)):
            file.seek(0), file.write(content), file.flush()
            outcome = gpurig.apply("gpu2", "--bundle", bundle, status=status, **offline)
            assert ("is damaged" in outcome.stderr) == bool(status)
    assert mirror.requests == []
    assert drivers.installed(target) == f"{drivers.NEXT} open {drivers.NEXT}"
    shown = target.ssh(
        "nvcc -V; bazel --version; ls $CUDA_HOME/lib64/libcudnn.so.7; /usr/local/envs/small/bin/python -c 'import six'",
        "ops",
    )
    assert [word for word in ("release 10.2", "bazel 6.4.0", "libcudnn.so.7") if word not in shown] == []
    assert (
        "s3cret"
        not in target.ssh("cat /var/lib/gpurig/jobs/*/log /var/lib/gpurig/history/*")
        + outcome.stdout
        + outcome.stderr
    )

    gpurig.served_stack(mirror, "B")
    assert (
        "The bundle lacks the archive"
        in gpurig.apply("gpu2", "--bundle", bundle, status=1, **offline).host["error"]
    )


@pytest.mark.slow
def test_a_bundle_keeps_the_packages_in_apts_cache(lab, gpurig, mirror):
    twin, target = lab.start("bare"), lab.start("bare", offline=True)
    # The twin's copy of a package that the stack needs must not keep that package out of the bundle.
    twin.ssh("apt-get -qq update && apt-get -qq -y --download-only install xz-utils")
    target.write("/var/cache/apt/archives/carried-in_1_all.deb", "the only copy")
    before = [host.ssh("ls /var/cache/apt/archives/*.deb") for host in lab.hosts]
    gpurig.served_stack(mirror, "A")
    gpurig.run("bundle", "gpu1", "stack.bundle", "--yes")
    assert (gpurig.folder / "stack.bundle").stat().st_mode & 0o777 == 0o600
    gpurig.apply("gpu2", "--bundle", "stack.bundle")
    assert target.inspect().package("xz-utils").is_installed
    assert [host.ssh("ls /var/cache/apt/archives/*.deb") for host in lab.hosts] == before
    assert target.ssh("find /var/lib/gpurig -name '*.deb'") == ""


@pytest.mark.slow
def test_a_bundle_of_real_packages(lab, gpurig, tmp_path):
    _, target = lab.start("kernel"), lab.start("kernel", offline=True)
    toolkit = '[[cuda]]\nversion = "12.2"\nsource = "conda-forge"\ncomponents = ["cuda-nvcc-impl", "cuda-cudart-dev"]\n'
    toolkit += 'cudnn = { version = "8.9.7", archive = "cudnn" }\n'
    rest = '[bazel]\nversion = "6.5.0"\nsource = "conda-forge"\n[env.old]\npython = "3.6"\npackages = ["six"]'
    gpurig.stack(f"[driver]\n{toolkit}{rest}", cudnn=standins.cudnn("8.9.7"))
    gpurig.run("bundle", "gpu1", "stack.bundle", "--yes")
    offline = {"XDG_CACHE_HOME": str(tmp_path / "empty")} | dict.fromkeys(
        ("http_proxy", "https_proxy"), "http://127.0.0.1:9"
    )
    gpurig.apply("gpu2", "--bundle", "stack.bundle", **offline)
    assert drivers.installed(target).endswith(drivers.installed(lab.hosts[0]).split()[0])
    assert "release 12.2" in target.ssh(
        "bazel --version && /usr/local/envs/old/bin/python -c 'import six' && nvcc -V", "ops"
    )


@pytest.mark.slow
def test_no_secret_shows_in_any_command_line(host, gpurig, mirror, tmp_path):
    """The host's processes are among this machine's, so one watcher sees both sides."""
    repositories.lay_out(
        {"setup.py": "from setuptools import setup; setup(name='own', py_modules=['own'])", "own.py": ""},
        tmp_path / "private",
    )
    secret = f"s3cret{os.getpid()}"
    url = mirror.publish(tmp_path / "private", "v1")[0].replace("//", f"//user:{secret}@")
    gpurig.served_stack(mirror, "A", f'[env.own]\npython = "3.12"\npackages = ["own @ git+{url}@v1"]')
    gpurig.stack(
        gpurig.file.read_text().replace(f'"{mirror.url}', f'"{mirror.url.replace("//", f"//user:{secret}@")}')
    )
    applying, lines = (
        gpurig.start(gpurig.command("apply", "admin@gpu1", "--yes", "--json"), GPURIG_SUDO_PASSWORD=PASSWORD),
        set(),
    )
    while applying.poll() is None:
        for file in Path("/proc").glob("[0-9]*/cmdline"):
            with suppress(OSError):
                lines.add(file.read_bytes().decode(errors="replace"))
        time.sleep(0.02)
    outcome = gpurig.finish(applying)
    assert any("private.git" in line for line in lines)
    stored = host.ssh(
        "cat /var/lib/gpurig/jobs/*/log /var/lib/gpurig/history/*; grep -rI private.git /usr/local/envs"
    )
    assert [
        text
        for text in (*lines, stored, outcome.stdout, outcome.stderr)
        if secret in text or PASSWORD in text
    ] == []
