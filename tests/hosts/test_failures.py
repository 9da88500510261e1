"""Each failure gives a clear error and the right exit status, and leaves the earlier install whole."""

import os

import pytest

from tests.lab import standins
from tests.lab.cli import Gpurig
from tests.lab.hosts import new_address
from tests.lab.standins import LinkTo

GOOD = standins.toolkit_members
PUBLISHED = ("/usr/local/cuda-10.2", "/usr/local/bin", "/etc", "/opt")


@pytest.fixture(scope="module")
def installed(module_lab, tmp_path_factory):
    host, gpurig = module_lab.start(), Gpurig(module_lab, tmp_path_factory.mktemp("failures"))
    gpurig.small_stack()
    gpurig.apply()
    return host, gpurig


def fails_cleanly(host, gpurig, status=1):
    before = host.snapshot(*PUBLISHED)
    outcome = gpurig.apply(status=status)
    assert outcome.host["status"] == "failed"
    assert host.snapshot(*PUBLISHED) == before
    assert (
        host.ssh("find /usr/local -name '*.gpurig-stage' -o -name '.*?.gpurig-cudnn' -o -name '*.part'") == ""
    )
    return outcome.host["error"]


@pytest.mark.parametrize(
    ("archive", "cause"),
    [
        (lambda: standins.toolkit("10.2", extra={"big": os.urandom(99999)})[:50000], "truncated or damaged"),
        (lambda: standins.tar(GOOD("10.2") | {"cuda/../../../../../opt/x": "!"}), "escapes its folder"),
        (lambda: standins.tar(GOOD("10.2") | {"/opt/x": "!"}), "escapes its folder"),
        (
            lambda: standins.tar(GOOD("10.2") | {"cuda/o": LinkTo("/opt"), "cuda/o/x": "!"}),
            "escapes its folder",
        ),
        (lambda: standins.tar(GOOD("10.2") | {"cuda/up": LinkTo("..")}), "escapes its folder"),
        (lambda: standins.tar(GOOD("10.2") | {"cuda/a\nb": "!"}), "control character"),
        (lambda: b"<!DOCTYPE html><title>Log in</title>", "login page"),
        (lambda: standins.toolkit("10.1"), "holds CUDA 10.1, but the stack says 10.2"),
        (lambda: standins.cudnn("7.6.5"), "no bin/nvcc"),
    ],
)
def test_a_bad_toolkit_archive(installed, archive, cause):
    host, gpurig = installed
    gpurig.small_stack()
    (gpurig.folder / "toolkit").write_bytes(archive())
    assert cause in fails_cleanly(host, gpurig)


@pytest.mark.parametrize(
    ("archive", "cause"),
    [
        (lambda: standins.cudnn("7.0.5"), "holds cuDNN 7.0.5, but the stack says 7.6.5"),
        (lambda: standins.cudnn("7.6.5")[:-200], "truncated or damaged"),
        (lambda: standins.toolkit("10.2"), "not cuDNN"),
    ],
)
def test_a_bad_cudnn_archive(installed, archive, cause):
    host, gpurig = installed
    gpurig.small_stack()
    (gpurig.folder / "cudnn").write_bytes(archive())
    assert cause in fails_cleanly(host, gpurig)


def test_a_wrong_hash_on_a_server_and_the_mirrors_password_stays_secret(installed, mirror):
    host, gpurig = installed
    url, actual = mirror.put("toolkit.tgz", standins.toolkit("10.2", top="other"))
    url = url.replace("://", "://me:hunter2@")
    gpurig.stack(f'[[cuda]]\nversion = "10.2"\narchive = "{url}"\nsha256 = "{"0" * 64}"')
    assert f"has the sha256 {actual}, but {'0' * 64} was expected" in fails_cleanly(host, gpurig)
    assert mirror.requests[0][2] == "Basic bWU6aHVudGVyMg=="
    assert host.ssh("grep -rl hunter2 /var/lib/gpurig /var/log /usr/local; true") == ""


def test_a_wrong_hash_on_the_controller_is_bad_input(installed):
    host, gpurig = installed
    gpurig.stack(f'[[cuda]]\nversion = "10.2"\narchive = "toolkit"\nsha256 = "{"0" * 64}"', toolkit=b"x")
    assert "but the stack says 0000" in fails_cleanly(host, gpurig, status=2)


def test_a_file_that_the_server_lacks(installed, mirror):
    host, gpurig = installed
    gpurig.stack(f'[[cuda]]\nversion = "10.2"\narchive = "{mirror.url}/gone.tgz"\nsha256 = "{"1" * 64}"')
    error = fails_cleanly(host, gpurig)
    assert "gone.tgz could not be downloaded" in error
    assert "404" in error


@pytest.mark.parametrize("filler", [os.urandom, bytes], ids=["too large to copy", "too large unpacked"])
def test_a_full_disk_fails_one_host_and_the_other_finishes(lab, gpurig, filler):
    full, roomy = lab.start(), lab.start()
    full.ssh("mount -t tmpfs -o size=4m,mode=755 none /usr/local")
    gpurig.small_stack()
    gpurig.apply("gpu1,gpu2")
    (gpurig.folder / "toolkit").write_bytes(standins.toolkit("10.2", extra={"big": filler(6 << 20)}))

    outcome = gpurig.apply("gpu1,gpu2", status=1)
    assert "the disk is full" in outcome.hosts["gpu1"]["error"]
    assert outcome.hosts["gpu2"]["status"] == "changed"
    assert roomy.path("/usr/local/cuda-10.2/big").exists()
    gpurig.small_stack()
    assert "release 10.2" in full.ssh("nvcc -V", "ops")
    assert full.ssh("ls -A /usr/local | grep stage; ls /usr/local/cuda/ | grep big; true") == ""


def test_an_unreachable_host_does_not_stop_the_others(host, gpurig):
    gpurig.small_stack()
    nobody = new_address()
    outcome = gpurig.apply(f"{nobody},gpu1", status=1)
    assert outcome.hosts[nobody]["status"] == "unreachable"
    assert f"Cannot connect to {nobody} port 2222: Connection refused" in outcome.hosts[nobody]["error"]
    assert outcome.hosts["gpu1"]["status"] == "changed"


def test_a_misspelt_key_touches_nothing(installed):
    host, gpurig = installed
    gpurig.stack('[[cuda]]\nverison = "12.9"')
    execs = host.execs()
    assert "unknown key cuda[1].verison. Did you mean version?" in gpurig.apply(status=2).stderr
    assert host.execs() == execs


def test_an_unknown_user_is_found_before_any_change(installed):
    host, gpurig = installed
    gpurig.small_stack('prefix = "/opt/other"', '[profile]\nusers = ["nobody-here"]')
    assert "There is no user nobody-here" in fails_cleanly(host, gpurig)


def test_a_receipt_from_a_newer_gpurig_is_left_alone(host, gpurig):
    gpurig.small_stack()
    gpurig.apply()
    host.ssh("sed -i '1s/1/2/' /usr/local/cuda-10.2/.gpurig/receipt")
    assert "newer gpurig" in fails_cleanly(host, gpurig)
