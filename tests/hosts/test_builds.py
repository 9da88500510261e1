"""TensorFlow's real configure, real Bazel and real nvcc, on a workspace that takes seconds in place of hours.

The tests share two hosts, and run in order.
"""

import hashlib

import pytest

from gpurig.operations.trees import key_of
from tests.lab import standins
from tests.lab.builds import (
    AMPERE,
    BUILD,
    ENV,
    LOG,
    PASCAL,
    WHEELS,
    Rig,
    builders,
    changes,
    fake,
    fake_cpu,
    imported,
)

BOTH = "gpu1,gpu2"


@pytest.fixture(scope="module")
def rig(module_lab, tmp_path_factory):
    rig = Rig(module_lab, tmp_path_factory.mktemp("builds"))
    rig.new, rig.old = rig.start(AMPERE, PASCAL)
    fake_cpu(rig.old, without=["avx2", "fma"])
    rig.stack()
    rig.plan, rig.applied = rig.gpurig.plan(BOTH), rig.gpurig.apply(BOTH)
    yield rig
    rig.mirror.close()


def test_two_hosts_get_one_build_as_planned(rig):
    assert changes(rig.plan) == changes(rig.applied)
    assert (builders(rig.applied), rig.compilations()) == (["gpu1"], [1, 0])
    assert not rig.old.path("/usr/local/lib/gpurig/bazel-6.5.0").exists()
    assert rig.new.inspect().file(f"{BUILD}/output").user == "ops"
    execs = rig.new.execs()
    assert changes(rig.gpurig.apply(BOTH)) == {"gpu1": [], "gpu2": []}
    assert rig.new.execs() == execs + 1


def test_the_real_configure_wrote_what_was_asked(rig):
    configured = rig.old.read(f"{WHEELS}/configured.bazelrc")
    for line in (
        'CUDA_TOOLKIT_PATH="/usr/local/cuda-12.9"',
        'TF_CUDNN_VERSION="9"',
        'TF_CUDA_COMPUTE_CAPABILITIES="6.1,8.6"',
        "--define=with_xla_support=true",
        "build --config=cuda\n",
    ):
        assert line in configured
    assert "Found cuDNN 9 in" in rig.new.read(LOG)


def test_field_case_22_the_wheel_is_for_every_card_and_for_what_the_cpus_share(rig):
    assert imported(rig.new) == imported(rig.old) == "610,860 avx 91002"
    rig.stack('flags = ["--copt=-mavx2"]')
    assert "avx2, which this host's CPU lacks" in rig.gpurig.plan("gpu2", status=2).host["error"]
    rig.stack('flags = ["--copt=-march=native"]')
    assert builders(rig.gpurig.plan(BOTH)) == ["gpu1", "gpu2"]


def test_a_lost_wheel_comes_back_from_the_controller_or_from_a_host_that_has_it(rig):
    rig.stack()
    for hosts, source in (("gpu2", "the controller has kept it"), (BOTH, "gpu1 has it")):
        rig.old.ssh(f"rm -r {WHEELS}")
        (change,) = rig.gpurig.apply(hosts).hosts["gpu2"]["changes"]
        assert change["resource"] == WHEELS and source in change["reason"]
        rig.forget_wheels()
    assert rig.compilations() == [1, 0]


def test_pip_by_hand_cannot_replace_the_build(rig):
    refused = rig.old.ssh(f"{ENV}/bin/pip install --no-index tensorflow==2.15.0", check=False)
    assert refused.returncode and "tensorflow==2.14.1" in refused.stdout + refused.stderr


def test_field_case_19_the_sources_bazelversion_wins_over_the_table(rig):
    (rig.source / ".bazelversion").write_text("6.6.0\n# a comment\n")
    rig.source.joinpath(".git").rename(rig.source.with_name("old-git"))
    pinned, _ = rig.mirror.publish(rig.source.rename(rig.source.with_name("pinned")), "v2.14.1")
    rig.source = rig.source.with_name("pinned")
    own = '[bazel]\nversion = "6.5.0"\nsource = "conda-forge"\n'
    rig.stack(f'repository = "{pinned}"', bazel="", before=own)
    assert ("install", "/usr/local/lib/gpurig/bazel-6.6.0") in rig.gpurig.plan().changes


@pytest.mark.parametrize(
    ("builds", "cause"),
    [
        ('user = "absent"', "no such account"),
        ('builder = "gpu9"', "gpu9 is not among the hosts"),
        ("", "GiB in"),
    ],
)
def test_a_build_that_is_bound_to_fail_is_refused_before_any_change(rig, builds, cause):
    rig.stack('flags = ["--copt=-O1"]', builds)
    if not builds:
        rig.gpurig.stack(rig.gpurig.file.read_text().replace("disk_gb = 1", "disk_gb = 1000000"))
    refused = rig.gpurig.apply(status=1)
    assert cause in refused.host["error"] and refused.changes == []


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--linkopt=-fuse-ld=lld", "could not build a small program"),
        ("//absent:target", "could not fetch or analyze"),
    ],
)
def test_a_fault_that_would_show_after_hours_stops_the_build_before_it_compiles(rig, flag, cause):
    rig.stack(f'flags = ["{flag}"]')
    compiled = rig.new.read("/var/tmp/compiled")
    assert cause in rig.gpurig.apply(status=1).host["error"]
    assert rig.new.read("/var/tmp/compiled") == compiled


def test_field_case_21_memory_limits_the_jobs_and_a_killed_compiler_halves_them(rig):
    host, real = rig.new, rig.new.ssh("cat /proc/meminfo")
    host.write("/usr/local/bin/nproc", "#!/bin/sh\necho 64\n")
    host.ssh("chmod +x /usr/local/bin/nproc")
    rig.stack('flags = ["--copt=-O1"]')
    fake(host, "/proc/meminfo", "MemTotal: 2000000 kB\nMemAvailable: 1900000 kB\nSwapTotal: 0 kB\n")
    assert "Add swap" in rig.gpurig.plan(status=1).host["error"]

    fake(host, "/proc/meminfo", "MemTotal: 6000000 kB\nMemAvailable: 5500000 kB\n" + real.split("\n", 3)[3])
    killed = "rm /var/tmp/before-kernels; echo 'g++: fatal error: Killed signal terminated program cc1plus'; exit 1"
    host.ssh(f'echo "{killed}" >/var/tmp/before-kernels', "ops")
    rig.gpurig.apply()
    steps = [line for line in host.read(LOG).splitlines() if "at a time" in line]
    assert steps == ["gpurig-step: compile, 2 at a time", "gpurig-step: compile, 1 at a time"]
    assert rig.compilations() == [3, 0]
    assert imported(host) == "860 avx avx2 91002"


def test_a_failure_shows_the_first_error_and_leaves_the_environment(rig):
    noise = "".join(f"int also{number} = missing{number};\n" for number in range(30))
    rig.patch("broken.patch", "tensorflow/tools/pip_package/kernels.cu", f"int first = the_cause;\n{noise}")
    rig.stack('patches = ["broken.patch"]')
    failed = rig.gpurig.apply(BOTH, status=1).hosts
    assert 'kernels.cu(3): error: identifier "the_cause" is undefined' in failed["gpu1"]["error"]
    assert "missing9" not in failed["gpu1"]["error"]
    assert "gpu1 was to build" in failed["gpu2"]["error"]
    assert imported(rig.old) == "610,860 avx 91002"


def test_a_wheel_from_before_records_is_not_built_again(rig):
    cudnn = key_of("cudnn", hashlib.sha256(standins.cudnn("9.10.2")).hexdigest())
    toolchain = key_of("12.9", cudnn, "6.5.0", "3.11", "gcc", ["6.1"])
    key = key_of("tensorflow", "refs/tags/v2.14.1", toolchain, [])
    rig.old.ssh(f"cd {WHEELS}; rm record; sed -i 's/^key .*/key {key}/; /^fit /d; /record/d' .gpurig/receipt")
    rig.forget_wheels()
    rig.stack()
    assert WHEELS not in dict(map(reversed, rig.gpurig.plan("gpu2").changes))
