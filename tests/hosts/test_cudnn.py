"""cuDNN's layouts and links, in a toolkit that was there before."""

import subprocess

import pytest

from tests.lab import standins

CUDA = "/usr/local/cuda-10.2"
LIB = f"{CUDA}/lib64"


@pytest.fixture
def host(host):
    subprocess.run(
        ["tar", "-xzo", "-C", host.path("/usr/local")], input=standins.toolkit("10.2", top="cuda-10.2")
    )
    return host


def want(gpurig, version, **options):
    gpurig.stack(
        f'[[cuda]]\nversion = "10.2"\ncudnn = {{ version = "{version}", archive = "x.solitairetheme8" }}',
        **{"x.solitairetheme8": standins.cudnn(version, **options)},
    )


def by_hand(host, version, **options):
    archive = standins.tar(standins.cudnn_members(version, **options))
    subprocess.run(["tar", "-xzo", "--strip-components=1", "-C", host.path(CUDA)], input=archive, check=True)


def assert_only(host, version):
    seen, major = host.inspect(), version.split(".")[0]
    assert host.ssh(f"readlink {LIB}/libcudnn.so {LIB}/libcudnn.so.{major}").split() == [
        f"libcudnn.so.{major}",
        f"libcudnn.so.{version}",
    ]
    expected = {name.rpartition("/")[2] for name in standins.cudnn_members(version)} - {"LICENSE"}
    assert set(host.ssh(f"find {CUDA}/include {LIB} -name '*cudnn*' -printf '%f '").split()) == expected
    assert seen.check_output(f"find {CUDA} -name '*cudnn*' ! -perm -o=r") == ""
    assert seen.run("ldconfig").stderr == ""
    assert f"{LIB}/libcudnn.so.{major}" in seen.check_output("ldconfig -p")
    program = "int puts(const char *); const char *cudnnStandIn(void); int main() { puts(cudnnStandIn()); }"
    assert host.ssh(f"echo '{program}' | gcc -xc - -L{LIB} -lcudnn && ./a.out", "guest") == f"{version}\n"


def test_every_layout_up_and_down_leaves_nothing_of_the_one_before(host, gpurig):
    toolkit = host.snapshot(f"{CUDA}/bin", f"{CUDA}/extras")
    for version in ("5.1.10", "6.0.21", "7.6.5", "8.2.4", "9.10.2", "8.9.7", "7.0.5"):
        want(gpurig, version)
        gpurig.apply()
        assert_only(host, version)
    assert host.snapshot(f"{CUDA}/bin", f"{CUDA}/extras") == toolkit
    assert host.ssh("ls /usr/local/var/gpurig/backups") == "undo\n"


def test_copies_in_an_archive_become_links(host, gpurig):
    want(gpurig, "7.6.5", links=False)
    gpurig.apply()
    assert_only(host, "7.6.5")


def test_field_case_13_a_copy_where_the_soname_link_belongs(host, gpurig):
    by_hand(host, "7.6.5", links=False)
    assert "is not a symbolic link" in host.ssh(f"ldconfig -n {LIB} 2>&1")
    want(gpurig, "7.6.5")
    assert "libcudnn.so.7 is a copy, not a link" in str(gpurig.repairs().host["changes"])
    assert_only(host, "7.6.5")


def test_field_case_14_a_downgrade_removes_the_version_that_ldconfig_would_pick(host, gpurig):
    by_hand(host, "7.6.5")
    by_hand(host, "7.0.5")
    want(gpurig, "7.0.5")
    gpurig.repairs()
    assert_only(host, "7.0.5")
    assert host.ssh(f"ls /usr/local/var/gpurig/backups/*{LIB}/libcudnn.so.7.6.5")

    host.ssh(f"cp /usr/local/var/gpurig/backups/*{LIB}/libcudnn.so.7.6.5 {LIB}/")
    assert "libcudnn.so.7.6.5 belongs to another cuDNN" in str(gpurig.repairs().host["changes"])
    assert_only(host, "7.0.5")


def test_a_sound_cudnn_installed_by_hand_is_left_alone(host, gpurig):
    by_hand(host, "7.6.5")
    want(gpurig, "7.6.5")
    before = host.snapshot(CUDA)
    gpurig.apply()
    assert host.snapshot(CUDA) == before


def test_a_toolkit_outside_the_prefix(host, gpurig):
    host.ssh(f"mv {CUDA} /opt/cuda")
    table = '[[cuda]]\npath = "/opt/cuda"\ncudnn = { version = "7.6.5", archive = "c" }\nversion = '
    gpurig.stack(table + "10.1", c=standins.cudnn("7.6.5"))
    assert "expects CUDA 10.1 at /opt/cuda, but there is CUDA 10.2" in gpurig.apply(status=2).host["error"]
    gpurig.stack(table + "10.2")
    gpurig.apply()
    assert (
        host.ssh("readlink -f $CUDA_HOME/lib64/libcudnn.so", "ops") == "/opt/cuda/lib64/libcudnn.so.7.6.5\n"
    )
