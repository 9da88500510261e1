"""Plan, apply, re-run and drift, with tiny payloads."""

import subprocess

import pytest

from tests.lab import standins
from tests.lab.cli import Gpurig

CUDA = "/usr/local/cuda-10.2"


def test_the_plan_is_true_and_a_second_apply_does_nothing_in_one_exec(host, gpurig):
    gpurig.small_stack()
    before = host.snapshot()
    plan = gpurig.plan()
    assert host.snapshot() == before
    assert plan.host["status"] == "changed"
    assert ("install", CUDA) in plan.changes

    assert gpurig.apply().changes == plan.changes
    seen = host.inspect()
    assert seen.file("/usr/local/cuda").linked_to == CUDA
    assert seen.file(f"{CUDA}/bin/nvcc").user == "root"
    assert f"libcudnn.so.7 (libc6,x86-64) => {CUDA}/lib64/libcudnn.so.7" in seen.check_output("ldconfig -p")
    assert host.ssh("bazel --version", "ops") == "bazel 6.5.0\n"

    before, execs = host.snapshot(), host.execs()
    again = gpurig.apply()
    assert host.execs() == execs + 1
    assert (again.host["status"], again.changes) == ("ok", [])
    assert host.snapshot() == before


def test_apply_asks_first(host, gpurig):
    gpurig.small_stack()
    command = gpurig.command("apply", "gpu1")

    declined = gpurig.finish(gpurig.start(command, stdin=subprocess.PIPE), status=3, typed="n\n")
    assert "NVIDIA CUDA Toolkit EULA" in declined.stderr
    assert "+if [ -r /usr/local/etc/gpurig/profile.sh ]" in declined.stderr
    assert "--yes" in gpurig.finish(gpurig.start(command), status=2).stderr
    assert not host.path(CUDA).exists()

    gpurig.finish(gpurig.start(command, stdin=subprocess.PIPE), typed="y\n")
    assert host.path(CUDA).exists()


def test_a_writable_prefix_needs_no_root_and_text_stays_text(host, gpurig):
    folder = 'it\'s "my" $(touch pwned) `id` ! é*'
    gpurig.small_stack(f"prefix = '''~/{folder}'''")
    system = host.snapshot("/etc", "/usr", "/var/lib")
    gpurig.apply("guest@gpu1")
    gpurig.converged("guest@gpu1")
    assert host.snapshot("/etc", "/usr", "/var/lib") == system
    assert (
        host.ssh('echo "$CUDA_HOME"; bazel --version', "guest") == f"/home/guest/{folder}/cuda\nbazel 6.5.0\n"
    )
    assert host.ssh("find / -xdev -name pwned") == ""


def test_a_users_own_prefix_stays_theirs_when_root_is_needed_too(host, gpurig):
    gpurig.small_stack('prefix = "~/gpu"', '[profile]\nusers = ["ops", "guest"]')
    gpurig.apply()
    assert host.ssh("find /home/ops ! -user ops; find /home/guest ! -user guest") == ""
    assert not host.path("/etc/ld.so.conf.d/gpurig.conf").exists()


def test_groups_and_hosts_override_the_stack(lab, gpurig):
    lab.start(), lab.start(), lab.start()
    gpurig.small_stack()
    (gpurig.folder / "inventory.py").write_text(
        'plain = ["gpu1"]\n'
        'lab = (["gpu2", ("gpu3", {"gpurig": {"bazel": None}})], {"gpurig": {"prefix": "/opt/gpu"}})\n'
    )
    assert list(gpurig.apply("inventory.py", "--limit", "lab").hosts) == ["gpu2", "gpu3"]
    found = [
        host.ssh("ls -d /opt/gpu/cuda /opt/gpu/bin/bazel /usr/local/cuda; true").split() for host in lab.hosts
    ]
    assert found == [[], ["/opt/gpu/bin/bazel", "/opt/gpu/cuda"], ["/opt/gpu/cuda"]]


def test_repair_keeps_what_others_added_and_backs_up_what_they_changed(host, gpurig):
    gpurig.small_stack()
    gpurig.apply()
    host.ssh(f"echo nccl >{CUDA}/lib64/libnccl.a; echo patched >{CUDA}/include/cuda.h")
    host.ssh(f"cd {CUDA}; mkdir -m 700 private empty; echo secret >private/notes; chown -R guest private")
    assert [action for action, _ in gpurig.repairs().changes] == ["repair", "rebuild"]
    assert host.read(f"{CUDA}/lib64/libnccl.a") == "nccl\n"
    assert (
        host.ssh(f"cd {CUDA}; stat -c '%a %U' private empty; cat private/notes")
        == "700 guest\n700 root\nsecret\n"
    )
    assert host.ssh(f"cat /usr/local/var/gpurig/backups/*{CUDA}/include/cuda.h") == "patched\n"


def test_someone_elses_bazel_and_broken_toolkit_are_kept(host, gpurig):
    host.ssh(f"echo theirs >/usr/local/bin/bazel; mkdir -p {CUDA}/bin; echo notes >{CUDA}/README")
    host.ssh(f"echo broken >{CUDA}/bin/nvcc")
    gpurig.small_stack()
    gpurig.apply()
    assert host.ssh("cat /usr/local/var/gpurig/backups/*/usr/local/bin/bazel") == "theirs\n"
    assert host.ssh(f"cat {CUDA}.gpurig-backup-*/README") == "notes\n"


@pytest.fixture(scope="module")
def installed(module_lab, tmp_path_factory):
    host, gpurig = module_lab.start(), Gpurig(module_lab, tmp_path_factory.mktemp("drift"))
    gpurig.small_stack(after='[profile]\nusers = ["guest"]\neveryone = true')
    gpurig.apply()
    return host, gpurig


def state_of(host):
    """Names, modes, link targets and contents of all that the small stack manages."""
    return host.ssh(
        "cd /usr/local; ldconfig -p | grep /usr/local; "
        "set -- cuda cuda-10.2 bin lib/gpurig etc /etc/ld.so.conf.d /etc/profile.d /etc/fish /etc/csh; "
        "find \"$@\" -name '.gpurig*' -prune -o -printf '%p %m %u %l\\n' -type f -exec cksum {} + | sort; "
        "grep -c gpurig /etc/bash.bashrc /etc/zsh/zshenv /home/guest/.bashrc /home/guest/.bash_profile"
    )


@pytest.mark.parametrize(
    "damage",
    [
        "rm /usr/local/cuda",
        "ln -sfn /tmp /usr/local/cuda",
        f"rm -r {CUDA}",
        f"rm {CUDA}/bin/nvcc",
        f"rm -r {CUDA}/extras",
        f"chmod 700 {CUDA}/include",
        f"chown guest {CUDA}/bin/nvcc",
        f"chown -hR guest {CUDA}",
        # The same size and modification time: only the content tells.
        f"cd {CUDA}/include; cp -p cuda.h /tmp/h; printf X | dd of=cuda.h conv=notrunc; touch -r /tmp/h cuda.h",
        f"rm {CUDA}/.gpurig/receipt",
        f"sed -i '6,$d' {CUDA}/.gpurig/receipt",
        f"rm {CUDA}/lib64/libcudnn.so",
        f"ln -sf libcudart.so.10 {CUDA}/lib64/libcudnn.so.7",
        f"echo >>{CUDA}/lib64/libcudnn.so.7.6.5",
        f"rm {CUDA}/include/cudnn.h",
        f"chmod 600 {CUDA}/lib64/libcudnn.so.7.6.5",
        "rm /etc/ld.so.conf.d/gpurig.conf",
        "echo /tmp >>/etc/ld.so.conf.d/gpurig.conf",
        "mv /etc/ld.so.conf.d/gpurig.conf /tmp/; ldconfig; mv /tmp/gpurig.conf /etc/ld.so.conf.d/",
        "rm /usr/local/bin/bazel",
        "truncate -s 100 /usr/local/lib/gpurig/bazel-6.5.0/bin/bazel-real",
        "rm /usr/local/etc/gpurig/profile.sh",
        "chmod 600 /usr/local/etc/gpurig/profile.fish",
        "rm /etc/profile.d/gpurig.sh",
        "sed -i /profile.sh/d /etc/bash.bashrc",
        "rm /home/guest/.bash_profile",
        "sed -i '/<<< gpurig/d' /home/guest/.bashrc",
    ],
)
def test_drift_is_found_and_repaired(installed, damage):
    host, gpurig = installed
    healthy = state_of(host)
    host.ssh(damage)
    gpurig.repairs()
    assert state_of(host) == healthy


def test_a_touched_file_with_the_same_content_is_not_drift(installed):
    host, gpurig = installed
    host.ssh(f"touch {CUDA}/bin/nvcc {CUDA}/lib64/libcudnn.so.7.6.5")
    gpurig.converged()


def test_toolkits_sit_side_by_side_and_the_link_follows_the_first(host, gpurig):
    def stack(*versions):
        tables = "".join(
            f'[[cuda]]\nversion = {version}\narchive = "v{version[:2]}"\n' for version in versions
        )
        gpurig.stack(tables, v12=standins.toolkit("12.10"), v11=standins.toolkit("11.8"))

    stack("12.10", "11.8")
    gpurig.apply()
    assert "release 12.10," in host.ssh("nvcc -V", "ops")
    stack("11.8", "12.10")
    assert ("link", "/usr/local/cuda") in gpurig.apply().changes
    assert "release 11.8," in host.ssh("nvcc -V", "ops")
    assert "release 12.10," in host.ssh("/usr/local/cuda-12.10/bin/nvcc -V")
