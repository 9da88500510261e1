"""`doctor` and `adopt` on a machine that was built by hand, and on one that gpurig built."""

import json
import time
import timeit
import tomllib

import pytest

from tests.lab import gpus, hand_built, standins
from tests.lab.cli import Gpurig
from tests.lab.hand_built import CUDA, ENV, LIB, SITE, package
from tests.lab.images import CA_BUNDLE
from tests.lab.looking import look, notable
from tests.lab.standins import LinkTo

KEPT = "usr/local home/ops etc/ld.so.conf.d sys/bus/pci/devices/* sys/module/*"
BATCHES = 9  # in which no fault hides another
CARD = "/sys/bus/pci/devices/0000:00:00.0"


@pytest.fixture(scope="module")
def built(module_lab, tmp_path_factory):
    host = module_lab.start()
    hand_built.build(host)
    host.ssh(f"cd /; tar -cf /root/healthy.tar {KEPT}")
    return host, Gpurig(module_lab, tmp_path_factory.mktemp("doctor"))


@pytest.fixture
def healthy(built):
    yield built
    built[0].ssh(f"cd /; rm -rf {KEPT} etc/docker opt/* tmp/cuda-*; tar -xf /root/healthy.tar; ldconfig")


def test_a_healthy_host_is_listed_with_no_finding_and_is_left_as_it_was(healthy):
    host, gpurig = healthy
    everything = "find / /dev/shm -xdev -path /run -prune -o -path /var/log -prune -o -path /var/lib/systemd -prune -o -printf '%p %s %T@ %C@\\n'"
    before = host.ssh(everything)
    for user in ("root", "guest", "ops"):
        outcome = look(gpurig, "doctor", f"{user}@gpu1", "--json", status=0)
        assert notable(outcome) == []
    assert set(host.ssh(everything).splitlines()) ^ set(before.splitlines()) == set()
    assert outcome.findings == []
    listed = {each["name"]: [each["summary"], *each["details"]] for each in outcome.host["components"]}
    assert listed["gpus"] == ["Tesla T4", "0000:00:00.0: Tesla T4, 10de:1eb8, 15360 MiB"]
    assert listed["driver"][0] == gpus.DRIVER
    assert listed["cuda"] == ["12.2", f"CUDA 12.2 in {CUDA} (by hand, the default)"]
    assert listed["cudnn"] == ["8.9.7", f"cuDNN 8.9.7 in {LIB}"]
    assert listed["bazel"] == ["6.5.0", "/usr/local/bin/bazel"]
    assert listed["environments"][1] == f"{ENV}: Python 3.11; needs libcudart.so.12"


@pytest.mark.slow
def test_one_host_takes_under_two_seconds_on_an_idle_machine(built):
    seconds = timeit.repeat(lambda: look(built[1], "doctor", "gpu1", status=0), number=1, repeat=5)
    print(seconds)
    assert min(seconds) < 2


def rc(line):
    return f"echo '{line}' >>/home/ops/.bashrc"


def into(folder, members, then="true"):
    return lambda host: (gpus.unpack(host, folder, members()), host.ssh(then))


def script(name, body):
    return into("/usr/local/bin", lambda: {name: f"#!/bin/sh\n{body}\n"})


def torch(version, cuda):
    return package("torch", version) | {"torch/version.py": f"cuda: Optional[str] = {cuda!r}\n"}


def checkout(files):
    return into("/home/ops/tensorflow", lambda: {"WORKSPACE": "", "tensorflow/BUILD": ""} | files)


def docker(text):
    return into("/etc/docker", lambda: {"daemon.json": text})


def old_toolkit(version):
    return standins.toolkit_members(version, top=f"cuda-{version}")


# What is planted; then the one finding that it must give, its severity, and a part of its evidence.
FAULTS = {
    "card reads all ones": (rf"printf '\377\377\377\377' >{CARD}/config", "gpu-off-bus", "error", "0000:00:00.0"),
    "nvidia-smi has lost a card": (
        script("nvidia-smi", "echo 'Unable to determine the device handle for GPU 0000:00:00.0: GPU is lost.'; exit 15"),
        "gpu-off-bus", "error", "GPU is lost",
    ),
    "a card that the driver leaves out": (f"cp -r {CARD} /sys/bus/pci/devices/0000:07:00.0", "gpu-unseen", "warning", "0000:07:00.0"),
    "cards and no driver": (
        "rm -r /sys/module/nvidia /usr/local/lib/lib* /usr/local/bin/nvidia-smi; ldconfig", "driver-missing", "error", "T4",
    ),
    "case 1, an upgrade under the loaded module": (
        into("/usr/local/lib", lambda: gpus.driver_libraries("535.183.01"), f"rm /usr/local/lib/*{gpus.DRIVER}; ldconfig"),
        "driver-version-mismatch", "error", "the loaded module is 535.104.05; libnvidia-ml is 535.183.01",
    ),
    "case 6, open modules on Pascal": (
        f"echo 0x1d01 >{CARD}/device; echo OE >/sys/module/nvidia/taint", "driver-wrong-modules", "error", "Pascal",
    ),
    "no libcuda": ("rm /usr/local/lib/libcuda.*; ldconfig", "libcuda-missing", "error", "libcuda.so.1"),
    "case 11, two objects in daemon.json": (docker('{"data-root": "/x"}{"runtimes": {}}'), "docker-settings-damaged", "error", "Extra data"),
    "case 11, a runtime that is gone": (
        docker('{"runtimes": {"nvidia": {"path": "nvidia-container-runtime"}}}'), "docker-runtime-missing", "error", "nvidia-container-runtime",
    ),
    "case 12, another user's installer log": ("touch /tmp/cuda-installer.log; chown guest /tmp/cuda-*", "installer-log-in-the-way", "warning", "guest"),
    "case 13, a copy for a link": (f"cd {LIB}; cp --remove-destination libcudnn.so.8.9.7 libcudnn.so.8", "library-link-is-copy", "warning", "libcudnn.so.8 is a copy"),
    "case 14, two cuDNNs in one folder": (f"cd {LIB}; cp libcudnn.so.8.9.7 libcudnn.so.8.2.4", "library-two-versions", "error", "8.2.4 and libcudnn.so.8.9.7"),
    "case 15, an unset variable makes an empty element": (
        rc("export LD_LIBRARY_PATH=/opt/lib:$LD_LIBRARY_PATH") + "; sed -i /CUDA_HOME.lib64/d /home/ops/.bashrc",
        "ld-path-empty-element", "warning", "/home/ops/.bashrc has an empty element (/opt/lib:)",
    ),
    "case 16, the site's cuDNN hides a wheel's": (
        into(SITE, lambda: package("nvidia_cudnn_cu12", "8.9.9.1") | {"nvidia/cudnn/lib/libcudnn.so.8": standins.library("libcudnn.so.8")}),
        "wheel-library-hidden", "error", f"{LIB}/libcudnn.so.8.9.7",
    ),
    "case 17, a wheel for another CUDA": (
        into(SITE, lambda: package("linked", "1.0", "libcudart.so.8.0")), "wheel-needs-unmet", "error", "libcudart.so.8.0, which the loader does not find. The host has libcudart.so.12",
    ),
    "case 17, a faked link": (f"ln -s libcudart.so.12 {LIB}/libcudart.so.8.0", "library-link-fake", "error", "libcudart.so.8.0"),
    "case 19, another Bazel than the checkout's": (checkout({".bazelversion": "5.3.0\n"}), "bazel-unfit", "warning", "5.3.0"),
    "case 19, TensorFlow 1.5": (
        checkout({"tensorflow/core/public/version.h": "#define TF_MAJOR_VERSION 1\n#define TF_MINOR_VERSION 5\n"}), "bazel-unfit", "warning", "Bazel 0.8.0",
    ),
    "case 21, a compiler was killed": (
        script("dmesg", "echo 'Out of memory: Killed process 812 (cc1plus) total-vm:3920124kB'"), "build-memory-low", "warning", "cc1plus",
    ),
    "case 22, a library for another processor": (
        script("dmesg", "echo 'traps: python[91] trap invalid opcode ip:7f in libtensorflow_framework.so.2'"), "wheel-needs-other-cpu", "warning", "libtensorflow",
    ),
    "case 23, a second PyTorch over a source build": (
        into(SITE, lambda: package("torch", "2.1.0") | {"torch.egg-link": "/home/ops/pytorch\n"}), "framework-installed-twice", "error", "torch 2.1.0 and torch from a checkout",
    ),
    "case 25, a new .bash_profile": ("echo 'umask 002' >/home/ops/.bash_profile", "profile-hidden", "warning", ".bash_profile"),
    "a dangling library link": (f"ln -sf libcudart.so.12.0.9 {LIB}/libcudart.so.12", "library-link-dangling", "error", "libcudart.so.12.0.9"),
    "a missing library link": (f"cd {LIB}; rm libcudnn_ops_infer.so; ldconfig -X; rm libcudnn_ops_infer.so.8", "library-link-missing", "error", "libcudnn_ops_infer.so.8"),
    "a library for root alone": (f"chmod 600 {LIB}/libcudnn.so.8.9.7", "library-unreadable", "error", "libcudnn.so.8.9.7"),
    "a library that is cut short": (f"truncate -s 100 {LIB}/libcudnn.so.8.9.7", "library-damaged", "error", "libcudnn.so.8.9.7"),
    "another cuDNN's header": (f"sed -i 's/MINOR 9/MINOR 6/' {CUDA}/include/cudnn_version.h", "cudnn-header-differs", "error", "8.6.7"),
    "another cuDNN earlier on the path": (
        into("/opt/old", lambda: hand_built.cudnn("8.2.4"), rc("export LD_LIBRARY_PATH=/opt/old/lib64:$LD_LIBRARY_PATH")), "cudnn-shadowed", "error", "/opt/old/lib64/libcudnn.so.8.2.4",
    ),
    "stubs on the path": (
        into(LIB, lambda: {"stubs/libcuda.so": standins.library("libcuda.so.1"), "stubs/libcuda.so.1": LinkTo("libcuda.so")}, rc(f"LD_LIBRARY_PATH=$LD_LIBRARY_PATH:{LIB}/stubs")),
        "driver-library-hidden", "error", "a stub",
    ),
    "ldconfig was not run": ("mv /etc/ld.so.conf.d/cuda.conf /opt; ldconfig; mv /opt/cuda.conf /etc/ld.so.conf.d", "loader-cache-stale", "error", "is not in it"),
    "CUDA_HOME of a toolkit that is gone": (rc("export CUDA_HOME=/usr/local/cuda-9.0"), "cuda-home-wrong", "error", "/home/ops/.bashrc is /usr/local/cuda-9.0"),
    "an older nvcc first on PATH": (
        into("/opt", lambda: standins.toolkit_members("12.0", top="cuda-12.0"), rc("PATH=/opt/cuda-12.0/bin:$PATH") + "; " + rc("LD_LIBRARY_PATH=$LD_LIBRARY_PATH:/opt/cuda-12.0/lib64")),
        "nvcc-shadowed", "warning", "CUDA 12.0 in /opt/cuda-12.0",
    ),
    "an nvcc that does not run": (f"echo 'exit 1' >{CUDA}/bin/nvcc", "nvcc-fails", "error", f"{CUDA}/bin/nvcc"),
    "a compiler too new for nvcc": (f"echo '#if __GNUC__ > 9' >{CUDA}/include/crt/host_config.h", "compiler-too-new", "error", "up to 9"),
    "a toolkit too new for the driver": (into("/usr/local", lambda: old_toolkit("13.0")), "driver-too-old", "warning", "CUDA 13.0 needs driver 580"),
    "wheels too new for the driver": (into(SITE, lambda: torch("2.9.0", "13.0")), "driver-too-old", "error", "PyTorch in"),
    "a PyTorch for the CPU": (into(SITE, lambda: torch("2.5.1+cpu", None)), "framework-cpu-only", "warning", "2.5.1+cpu"),
    "torchvision for another PyTorch": (into(SITE, lambda: torch("2.5.1", "12.1") | package("torchvision", "0.21.0")), "addon-mismatch", "error", "torch==2.6.0"),
    "TensorFlow opens a CUDA that is not there": (into(SITE, lambda: package("tensorflow", "2.10.1")), "wheel-needs-unmet", "warning", "libcudart.so.11.0"),
    "an environment whose Python is gone": (f"ln -sf /usr/bin/python3.8 {ENV}/bin/python", "env-python-missing", "warning", "/usr/bin/python3.8"),
    "every card hidden": (rc("export CUDA_VISIBLE_DEVICES=1"), "gpus-hidden", "warning", "'1'"),
}  # fmt: skip


def plant(host, fault):
    how = FAULTS[fault][0]
    return how(host) if callable(how) else host.ssh(how)


@pytest.mark.parametrize("batch", range(BATCHES))
def test_faults_are_named_side_by_side(healthy, batch):
    (host, gpurig), faults = healthy, list(FAULTS)[batch::BATCHES]
    for fault in faults:
        plant(host, fault)
    found = look(gpurig, "doctor", "gpu1", "--json").host["findings"]
    for _, identity, _, evidence in map(FAULTS.get, faults):
        assert any(each["id"] == identity and evidence in each["evidence"] for each in found), (
            identity,
            found,
        )


@pytest.mark.slow
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_named_and_nothing_else_is(healthy, fault):
    (host, gpurig), (_, identity, severity, evidence) = healthy, FAULTS[fault]
    plant(host, fault)
    outcome = look(gpurig, "doctor", "gpu1", "--json")
    assert set(notable(outcome)) == {(identity, severity)}, outcome.host
    assert evidence in outcome.host["findings"][0]["evidence"]
    assert outcome.status == (severity == "error")


def test_field_case_18_an_add_on_for_another_cuda_than_its_tensorflow(healthy):
    host, gpurig = healthy
    gpus.unpack(
        host,
        SITE,
        package("tensorflow_gpu", "1.12.0", "libcudart.so.9.0")
        | package("blocksparse", "1.13.1", "libcudart.so.10.0"),
    )
    found = {
        each["id"]: each["evidence"]
        for each in look(gpurig, "doctor", "gpu1", "--json", status=1).host["findings"]
    }
    assert "blocksparse 1.13.1 for libcudart.so.10.0" in found["wheels-disagree"]
    assert "tensorflow-gpu 1.12.0 for libcudart.so.9.0" in found["wheels-disagree"]


def test_field_case_10_the_work_on_the_cards_is_named_without_its_arguments(healthy):
    host, gpurig = healthy
    process = "<process_info><pid>77</pid><type>C</type><process_name>/bin/train --key <a&b></process_name></process_info>"
    host.write("/usr/local/bin/nvidia-smi", gpus.smi("Tesla T4", processes=process))
    (finding,) = look(gpurig, "doctor", "gpu1", "--json", status=0).host["findings"]
    assert (finding["id"], finding["evidence"]) == ("gpu-in-use", "The GPUs are in use by train (77).")


def test_a_dangling_cuda_link_comes_with_the_command_that_mends_it(healthy):
    host, gpurig = healthy
    host.ssh("ln -sfn cuda-11.8 /usr/local/cuda")
    first = look(gpurig, "doctor", "gpu1", "--json", status=1).host["findings"][0]
    assert first["id"] == "cuda-link-dangling"
    host.ssh(first["fix"].split("`")[1])
    assert look(gpurig, "doctor", "gpu1", "--json", status=0).findings == []


@pytest.mark.slow
def test_an_nvidia_smi_that_hangs_is_stopped(healthy):
    host, gpurig = healthy
    host.write("/usr/local/bin/nvidia-smi", "#!/bin/sh\ntrap '' TERM\nsleep 987\n")
    started = time.monotonic()
    assert look(gpurig, "doctor", "gpu1", "--json", status=1).findings == ["nvidia-smi-hangs"]
    assert time.monotonic() - started < 40
    assert host.ssh("pgrep -x sleep", check=False).stdout == ""


def test_nvidia_smi_is_not_run_where_it_would_load_the_module(healthy):
    host, gpurig = healthy
    host.write("/usr/local/bin/nvidia-smi", "#!/bin/sh\ntouch /home/ops/loaded\n")
    host.ssh("rm -r /sys/module/nvidia")
    look(gpurig, "doctor", "gpu1", status=1)
    assert not host.path("/home/ops/loaded").exists()


def test_root_runs_a_users_nvcc_as_that_user(healthy):
    host, gpurig = healthy
    nvcc = "#!/bin/sh\nid -un >/tmp/cuda-runner\necho release 12.0\n"
    gpus.unpack(host, "/opt/it's", {"cuda-12.0/bin/nvcc": nvcc})
    host.ssh("chown -R guest /opt/*")
    assert "CUDA 12.0 in /opt/it's/cuda-12.0" in look(gpurig, "doctor", "root@gpu1", status=0).stdout
    assert host.ssh("cat /tmp/cuda-runner") == "guest\n"


def test_other_places_are_searched_on_request(healthy):
    host, gpurig = healthy
    gpus.unpack(
        host,
        "/opt/a/b c",
        old_toolkit("12.0")
        | {"e/pyvenv.cfg": "", "e/lib/python3.9/site-packages/jax-0.4.1.dist-info/RECORD": ""},
    )
    assert "b c" not in look(gpurig, "doctor", "gpu1", status=0).stdout
    shown = look(gpurig, "doctor", "gpu1", "--look-in", "/opt/a/b c", status=0).stdout
    assert "CUDA 12.0 in /opt/a/b c/cuda-12.0" in shown
    assert "/opt/a/b c/e: Python 3.9, jax 0.4.1" in shown
    assert "--look-in" in look(gpurig, "doctor", "gpu1", "--look-in", "opt", status=2).stderr


def test_a_fleet_shows_who_differs_and_markup_stays_text(lab, gpurig):
    hand_built.build(lab.start()), hand_built.build(lab.start())
    hand_built.build(lab.start(), "<b>T4</b>\x1b[2J")
    lab.configure("Host down\n  HostName 127.0.0.1\n  Port 1\n")
    page = gpurig.folder / "page.html"
    outcome = look(gpurig, "doctor", "gpu1,gpu2,gpu3,down", "--json", "--html", page, status=1)
    assert json.loads(outcome.stdout)["differences"] == [
        {"component": "gpus", "hosts": ["gpu3"], "value": "<b>T4</b>?[2J", "usual": "Tesla T4"}
    ]
    assert outcome.hosts["down"]["status"] == "unreachable"
    assert "&lt;b&gt;T4&lt;/b&gt;" in page.read_text()
    assert "<b>T4" not in page.read_text()
    shown = look(gpurig, "doctor", "gpu1,gpu2,gpu3", status=0).stdout
    assert "gpu1, gpu2: ok" in shown
    assert "gpu3: <b>T4</b>?[2J; others have Tesla T4" in shown


@pytest.mark.slow
def test_where_the_fix_is_apply_it_clears_the_finding(host, gpurig):
    gpurig.small_stack()
    gpurig.apply()
    assert [
        each
        for each in notable(look(gpurig, "doctor", "gpu1", "--json", status=0))
        if each[0] != "compiler-too-new"
    ] == []
    lib = "/usr/local/cuda-10.2/lib64"
    for damage, identity in {
        "ln -sfn nowhere /usr/local/cuda": "cuda-link-dangling",
        "rm /usr/local/cuda-10.2/include/cuda.h": "files-changed",
        "echo 'exit 1' >/usr/local/cuda-10.2/bin/nvcc": "nvcc-fails",
        f"cp {lib}/libcudnn.so.7.6.5 {lib}/libcudnn.so.7.0.5": "library-two-versions",
        f"rm {lib}/libcudnn.so.7.6.5": "library-link-dangling",
    }.items():
        host.ssh(damage)
        fixes = {
            each["id"]: each["fix"]
            for each in look(gpurig, "doctor", "gpu1", "--json", status=1).host["findings"]
        }
        assert fixes[identity] == "Run `gpurig apply`."
        gpurig.apply()
        assert identity not in look(gpurig, "doctor", "gpu1", "--json", status=0).findings


def test_adopt_then_plan_shows_no_reinstall(healthy):
    host, gpurig = healthy
    gpus.unpack(
        host, "/opt", standins.toolkit_members("11.8", top="cuda_old", extra=hand_built.cudnn("8.6.0"))
    )
    gpurig.file.unlink(missing_ok=True)
    look(gpurig, "adopt", "gpu1", "-o", gpurig.file, status=0)
    assert tomllib.loads(gpurig.file.read_text()) == {
        "prefix": "/usr/local",
        "cuda": [
            {"version": "12.2", "cudnn": "8.9.7"},
            {"version": "11.8", "path": "/opt/cuda_old", "cudnn": "8.6.0"},
        ],
        "bazel": {"version": "6.5.0", "path": "/usr/local/bin/bazel"},
        "env": {
            "work": {"path": "~/venvs/work", "python": "3.11", "packages": ["fast-ops==2.1", "six==1.16.0"]}
        },
    }
    plan = gpurig.plan()
    assert [
        resource
        for _, resource in plan.changes
        if not resource.startswith(
            ("/etc/ld.so", "/home/ops/.bash", "/usr/local/etc/gpurig/", "packages g++-")
        )
    ] == []
    assert "exists already" in look(gpurig, "adopt", "gpu1", "-o", gpurig.file, status=2).stderr

    host.ssh(f"mv {SITE}/six-1.16.0.dist-info {SITE}/six-1.17.0.dist-info")
    assert "its six is 1.17.0" in str(gpurig.plan().host["findings"])


@pytest.mark.slow
def test_a_real_environment_is_kept_where_it_is_and_rebuilt_elsewhere(lab, gpurig):
    first, second = lab.start(), lab.start()
    first.ssh("apt-get -qq update && apt-get -qq -y --no-install-recommends install python3-venv")
    first.ssh(
        f"python3 -m venv proj/.venv && proj/.venv/bin/pip -q install --cert {CA_BUNDLE} idna==3.6", "ops"
    )
    look(gpurig, "adopt", "gpu1", "-o", gpurig.file, status=0)
    gpurig.converged()
    assert gpurig.apply("gpu1,gpu2").hosts["gpu1"]["changes"] == []
    assert second.ssh("/usr/local/envs/proj/bin/pip freeze") == "idna==3.6\n"
    gpurig.run("verify", "gpu1,gpu2")


def test_adopt_takes_one_host_and_writes_nothing_for_one_that_is_down(built):
    _, gpurig = built
    assert "one host" in look(gpurig, "adopt", "gpu1,guest@gpu1", status=2).stderr
    assert look(gpurig, "adopt", "127.0.0.1:1", status=1).stdout == ""
