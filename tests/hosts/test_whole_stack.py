"""One apply takes a bare Debian host to the whole stack, with real packages throughout.

The tests share that host, and run in order.
"""

import shutil
from types import SimpleNamespace

import pytest

from tests.lab import tensorflow_source
from tests.lab.cli import Gpurig
from tests.lab.mirror import Mirror

pytestmark = pytest.mark.slow

STACK = """
[mirrors]
tensorflow = "{repository}"

[builds]
disk_gb = 1

[driver]

[[cuda]]
version = "12.9"
source = "conda-forge"
cudnn = "9.10.2"

[bazel]
version = "6.5.0"
source = "conda-forge"

[env.tuned]
python = "3.11"

[env.tuned.build.tensorflow]
version = "2.14.1"
cuda = "12.9"
cudnn = "9.10.2"
bazel = "6.5.0"
capabilities = ["8.6"]
"""
IMPORT = "/usr/local/envs/tuned/bin/python -c 'import six, tensorflow as tf; print(tf.__version__, tf.cudnn_version())'"
WHEELS = "/usr/local/var/gpurig/wheels/tensorflow-tuned"


@pytest.fixture(scope="module")
def rig(module_lab, tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    host, gpurig, mirror = module_lab.start("kernel"), Gpurig(module_lab, folder), Mirror(folder / "mirror")
    repository, commit = mirror.publish(tensorflow_source.workspace(folder / "source"), "v2.14.1")
    stack = STACK.format(repository=repository)
    gpurig.stack(stack)
    before = host.snapshot()
    plan = gpurig.plan()
    touched = host.snapshot() ^ before
    applied = gpurig.apply()
    (kernel,) = host.ssh("ls /lib/modules").split()
    yield SimpleNamespace(**locals())
    mirror.close()


def test_the_plan_listed_the_changes_and_touched_nothing(rig):
    assert rig.touched == set()
    assert rig.plan.changes == rig.applied.changes
    assert ("install", "nvidia driver") in rig.plan.changes


def test_a_second_apply_changes_nothing_in_one_exec(rig):
    before, execs = rig.host.snapshot(), rig.host.execs()
    assert rig.gpurig.apply().changes == []
    assert rig.host.execs() == execs + 1
    assert rig.host.snapshot() == before


def assert_driver(rig):
    seen = rig.host.inspect()
    assert seen.check_output(f"modinfo -k {rig.kernel} -F version nvidia-current").startswith("535.")
    assert f"{rig.kernel}, x86_64: installed" in seen.check_output("dkms status")
    assert {"nvidia-kernel-dkms", "libcuda1", "libnvidia-ml1", "nvidia-smi"} <= set(
        seen.check_output("apt-mark showhold").split()
    )
    assert "couldn't communicate with the NVIDIA driver" in seen.run("nvidia-smi").stdout
    assert "etc/modprobe.d/gpurig-nouveau.conf" in seen.check_output(
        f"lsinitramfs /boot/initrd.img-{rig.kernel}"
    )


def test_dkms_built_the_real_module(rig):
    assert_driver(rig)


def test_nvcc_compiles_a_kernel_and_cudnn_has_the_wanted_version(rig):
    rig.host.write(
        "/home/ops/check.cu",
        "#include <cstdio>\n#include <cudnn.h>\n__global__ void fill(int *x) { *x = 1; }\n"
        'int main() { printf("%zu", cudnnGetVersion()); }\n',
    )
    ops = rig.host.inspect("ops")
    assert (
        ops.check_output("nvcc -arch=sm_86 check.cu -lcudnn -o check && env -u LD_LIBRARY_PATH ./check")
        == "91002"
    )
    assert "sm_86" in ops.check_output("cuobjdump --list-elf check")
    assert "libstdc++" not in ops.check_output("ls /usr/local/cuda/lib64/")


def test_bazel_builds_for_any_user(rig):
    rig.host.ssh(
        """touch WORKSPACE; echo 'genrule(name="x", outs=["y"], cmd="echo built >$@")' >BUILD""", "guest"
    )
    guest = rig.host.inspect("guest")
    assert guest.check_output("bazel --version").startswith("bazel 6.5.0")
    assert (
        guest.check_output(
            "bazel --batch build --experimental_repository_disable_download //:x && cat bazel-bin/y"
        )
        == "built"
    )


def test_the_real_configure_accepted_our_layout_and_the_wheel_imports(rig):
    seen = rig.host.inspect("guest")
    configured = seen.file(f"{WHEELS}/configured.bazelrc").content_string
    for line in (
        'CUDA_TOOLKIT_PATH="/usr/local/cuda-12.9"',
        'TF_CUDNN_VERSION="9"',
        'CAPABILITIES="8.6"',
        "--config=cuda",
    ):
        assert line in configured
    assert "Found cuDNN 9 in" in rig.host.ssh("cat /var/lib/gpurig/jobs/*tensorflow-tuned/log")
    assert seen.check_output(IMPORT) == "2.14.1 91002"
    assert seen.file("/usr/local/var/gpurig/build/tensorflow-tuned/output").user == "ops"


def test_tensorflow_is_rebuilt_only_when_an_input_changes(rig):
    rebuilt = [("build", WHEELS), ("replace", "/usr/local/envs/tuned")]
    rig.gpurig.stack(rig.stack.replace('python = "3.11"', 'python = "3.11"\npackages = ["idna"]'))
    assert rig.gpurig.plan().changes == rebuilt[1:]

    archive = shutil.make_archive(rig.folder / "tensorflow", "gztar", rig.folder, "source")
    for change in (f'commit = "{rig.commit}"', f'archive = "{archive}"\nflags = ["--copt=-O2"]'):
        rig.gpurig.stack(f"{rig.stack}{change}\n")
        assert rig.gpurig.apply().changes == rebuilt
        assert rig.host.ssh(IMPORT) == "2.14.1 91002\n"


@pytest.mark.parametrize(
    "damage",
    [
        "apt-mark unhold libcuda1",
        "dpkg --remove --force-hold nvidia-smi && rm /etc/apt/sources.list.d/gpurig-non-free.list",
        "echo >>/usr/lib/x86_64-linux-gnu/nvidia/current/libcuda.so.1",
        "rm /lib/modules/*/updates/dkms/nvidia-current-uvm.ko",
        "rm /etc/modprobe.d/gpurig-nouveau.conf",
        "dpkg --remove rsync",
        "rm -r /usr/local/envs/tuned/lib/python3.11/site-packages/six*",
    ],
)
def test_drift_in_packages_and_modules(rig, damage):
    rig.host.ssh(damage)
    rig.gpurig.repairs()
    assert_driver(rig)
    assert rig.host.ssh(f"dpkg --verify libcuda1 rsync && {IMPORT}") == "2.14.1 91002\n"


def test_field_case_2_packages_installed_but_no_headers_and_no_module(rig):
    rig.host.ssh(
        f"dkms uninstall nvidia-current/$(ls /var/lib/dkms/nvidia-current | head -1) -k {rig.kernel}"
    )
    rig.host.ssh(f"dpkg --remove linux-headers-amd64 linux-headers-{rig.kernel}")
    assert rig.host.inspect().package("nvidia-kernel-dkms").is_installed
    assert rig.gpurig.repairs().changes[:2] == [
        ("install", f"packages linux-headers-{rig.kernel} linux-headers-amd64"),
        ("build", f"nvidia module for {rig.kernel}"),
    ]
    assert_driver(rig)


def test_field_case_5_nouveau_is_blacklisted_on_disk_but_not_in_the_initramfs(rig):
    blacklist = "/etc/modprobe.d/gpurig-nouveau.conf"
    rig.host.ssh(f"mv {blacklist} /tmp/held && update-initramfs -u && mv /tmp/held {blacklist}")
    rig.host.pretend(modules=["nouveau"])
    applied = rig.gpurig.apply(status=3)
    assert applied.changes == [("rebuild", f"/boot/initrd.img-{rig.kernel}")]
    assert_driver(rig)

    again = rig.gpurig.apply(status=3)
    assert (again.host["status"], again.changes, again.findings) == ("pending", [], ["reboot-pending"])
    rig.host.pretend(modules=["nvidia:535.1"])
    assert "Module 535.1 is loaded" in str(rig.gpurig.plan(status=3).host["findings"])
    rig.host.pretend()
    rig.gpurig.converged()
