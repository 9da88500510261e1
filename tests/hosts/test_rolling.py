"""Canaries and batches, schedulers, and pull mode."""

import re
import shutil
import sys

import pytest

from tests.lab import repositories
from tests.lab.cli import BIN, CHECKOUT
from tests.lab.hosts import wait_until
from tests.lab.jobs import ask

SLURM = """ClusterName=lab
SlurmctldHost=gpu1(127.0.0.1)
SlurmUser=root
StateSaveLocation=/var/lib/slurm/slurmctld
SlurmdSpoolDir=/var/lib/slurm/slurmd
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
MpiDefault=none
ReturnToService=2
SlurmdParameters=config_overrides
NodeName=gpu1 NodeAddr=127.0.0.1 CPUs=2
PartitionName=all Nodes=gpu1 Default=YES State=UP
"""


def test_a_failing_canary_leaves_nine_hosts_untouched_and_then_batches_follow(lab, gpurig):
    hosts = [lab.start() for _ in range(10)]
    names = ",".join(host.name for host in hosts)
    gpurig.small_stack()
    # All is installed without a fault, and only `verify` sees that the login shell finds another nvcc.
    hosts[0].ssh(
        "mkdir bin; printf '#!/bin/sh\\n' >bin/nvcc; chmod +x bin/nvcc; printf '# >>> gpurig >>>\\n# <<< gpurig <<<\\nPATH=~/bin:$PATH\\n' >.bash_profile",
        "ops",
    )
    before = [host.snapshot("/etc", "/usr/local", "/home", "/var/lib") for host in hosts[1:]]
    stopped = gpurig.apply(names, "--batch", "4", status=1).hosts
    assert [report["status"] for report in stopped.values()] == ["failed"] + ["pending"] * 9
    assert "because gpu1 is failed" in str(stopped["gpu10"]["findings"])
    assert [host.snapshot("/etc", "/usr/local", "/home", "/var/lib") for host in hosts[1:]] == before

    # The canary has no changes left, but its run is unfinished, so it is verified again.
    resumed = gpurig.apply(names, "--batch", "4", status=1)
    assert [report["status"] for report in resumed.hosts.values()] == ["failed"] + ["changed"] * 9
    events = re.findall(r"(?m)^(gpu\d+): (install /usr/local/cuda-10.2|changed)$", resumed.stderr)
    groups = [{name for name, _ in events[start:end]} for start, end in ((0, 2), (2, 10), (10, 18))]
    assert groups == [{"gpu2"}, {"gpu3", "gpu4", "gpu5", "gpu6"}, {"gpu7", "gpu8", "gpu9", "gpu10"}]


def test_a_machine_listed_twice_is_provisioned_once(host, gpurig):
    gpurig.small_stack()
    reports = gpurig.apply(f"gpu1,{host.address}").hosts.values()
    assert sorted(bool(report["changes"]) for report in reports) == [False, True]
    assert "listed-twice" in str([*reports])
    assert len(ask(gpurig, "history", "--json").host["history"]) == 1


def test_the_users_own_scheduler_and_work_that_has_the_toolkit_open(host, gpurig, mirror):
    hook = '#!/bin/sh\necho "$*" >>told\n[ "$1" != jobs ] || cat jobs\n'
    repositories.lay_out({"my hook": hook, "jobs": "pod one\n"}, gpurig.folder)
    options = ("gpu1", "--scheduler", "'./my hook'")
    gpurig.served_stack(mirror, "A")
    gpurig.apply(*options)
    assert not (gpurig.folder / "told").exists()

    gpurig.served_stack(mirror, "B")
    assert "still runs pod one" in str(gpurig.apply(*options, status=3).host["findings"])
    assert (gpurig.folder / "told").read_text() == "drain gpu1\njobs gpu1\nresume gpu1\n"
    (gpurig.folder / "jobs").write_text("")
    host.occupy_gpu()
    pid = host.ssh(
        "LD_PRELOAD=/usr/local/cuda/lib64/libcudart.so.10 train 900 </dev/nvidia0 >/dev/null 2>&1 & echo $!",
        "guest",
    ).strip()
    assert f"in use by train (process {pid} of guest), so" in str(
        gpurig.apply(*options, status=3).host["findings"]
    )
    assert host.read("/usr/local/cuda-10.2/edition") == "A"
    host.ssh(f"kill {pid}")
    changes = gpurig.apply(*options).changes
    assert (changes[0], changes[-1]) == (
        ("drain", "the scheduler's node"),
        ("resume", "the scheduler's node"),
    )
    assert host.read("/usr/local/cuda-10.2/edition") == "B"


@pytest.fixture
def node(lab):
    host = lab.start(
        "slurm", offline=True, binds={sys.prefix, sys.base_prefix, BIN.resolve().parent, CHECKOUT}
    )
    host.write("/etc/slurm/slurm.conf", SLURM)
    host.write("/etc/slurm/cgroup.conf", "CgroupPlugin=cgroup/v1\n")
    # Slurm's name lookups want an address that is not loopback's.
    host.ssh("ip address add 192.0.2.1/32 dev lo && systemctl restart munge slurmctld slurmd")
    wait_until(lambda: state_of(host) == "idle")
    return host


def state_of(node):
    return node.ssh("sinfo --noheader --format=%T", check=False).stdout.strip()


@pytest.mark.slow
def test_slurm_drains_waits_and_resumes(node, gpurig):
    gpurig.small_stack()
    gpurig.apply()
    node.ssh("cd /tmp; sbatch --wrap 'until [ -e /tmp/end ]; do sleep 0.2; done'", "guest")
    wait_until(lambda: state_of(node) in ("mixed", "allocated"))
    gpurig.small_stack(cudnn="8.2.1")
    applying = gpurig.start(gpurig.command("apply", "gpu1", "--yes", "--json", "--wait", "120"))
    assert any("wait for job 1 of guest" in line for line in applying.stderr)
    assert state_of(node) == "draining"
    assert node.path("/usr/local/cuda-10.2/lib64/libcudnn.so.7").exists()
    node.ssh("touch /tmp/end")
    assert gpurig.finish(applying).changes[-1] == ("resume", "Slurm node gpu1")
    assert node.path("/usr/local/cuda-10.2/lib64/libcudnn.so.8").exists()
    wait_until(lambda: state_of(node) == "idle")

    node.ssh("scontrol update NodeName=gpu1 State=DRAIN Reason='bad fan'")
    gpurig.back("rollback")
    assert node.ssh("sinfo --noheader --format='%T %E'") == "drained bad fan\n"


@pytest.mark.slow
def test_pull_mode_under_srun_and_a_timer(node, gpurig):
    def publish(cudnn):
        gpurig.small_stack(cudnn=cudnn)
        (gpurig.folder / "stack.lock").unlink(missing_ok=True)
        gpurig.run("lock", "gpu1")
        node.path("/etc/gpurig").mkdir(exist_ok=True)
        for name in ("stack.toml", "stack.lock", "toolkit", "cudnn", "bazel"):
            shutil.copy(gpurig.folder / name, node.path("/etc/gpurig"))

    repositories.lay_out(
        {"/usr/local/bin/gpurig": f'#!/bin/sh\nPYTHONPATH={CHECKOUT}/src exec {BIN}/gpurig "$@"\n'}, node.root
    )
    publish("7.6.5")
    for unit in (CHECKOUT / "deploys/pull").iterdir():
        node.write(
            f"/etc/systemd/system/{unit.name}",
            unit.read_text().replace("1min", "1s").replace("10min", "0\nAccuracySec=1s"),
        )
    node.ssh("systemctl enable --now gpurig.timer")
    wait_until(lambda: node.ssh("ls /var/lib/gpurig/history/*.done", check=False).returncode == 0, 120)
    assert "release 10.2" in node.ssh("/usr/local/cuda/bin/nvcc -V")

    publish("8.2.1")
    assert "resume  Slurm node gpu1" in node.ssh(
        "srun --nodelist=gpu1 gpurig apply @local /etc/gpurig/stack.toml --yes --wait 60"
    )
    assert node.path("/usr/local/cuda-10.2/lib64/libcudnn.so.8").exists()
    wait_until(lambda: state_of(node) == "idle")


def restart_slurm(node, node_line, *, config="/etc/slurm/slurm.conf", slurmd="/usr/sbin/slurmd", client=""):
    name = node_line.split()[0].removeprefix("NodeName=")
    node.ssh("systemctl stop slurmd slurmctld; rm -r /etc/slurm/slurm.conf /var/lib/slurm/slurmctld/*")
    node.write(config, SLURM.replace("NodeName=gpu1", node_line).replace("Nodes=gpu1", f"Nodes={name}"))
    node.ssh(f"cp -n /etc/slurm/cgroup.conf $(dirname {config}); slurmctld -f {config} && {slurmd}")
    wait_until(lambda: node.ssh(f"{client}sinfo --noheader --format=%T", check=False).stdout == "idle\n")


@pytest.mark.slow
def test_slurm_outside_roots_path_is_drained_and_a_missing_scontrol_fails(node, gpurig):
    node.ssh(
        "mkdir -p /opt/slurm/bin /opt/slurm/sbin; cp /usr/sbin/slurmd /opt/slurm/sbin; "
        "mv /usr/bin/scontrol /usr/bin/squeue /usr/bin/sinfo /opt/slurm/bin"
    )
    config = "/opt/slurm/etc/slurm.conf"
    restart_slurm(
        node,
        "NodeName=queue-st-1 NodeHostname=elsewhere",
        config=config,
        slurmd=f"/opt/slurm/sbin/slurmd -f {config} -N queue-st-1",
        client=f"SLURM_CONF={config} /opt/slurm/bin/",
    )
    gpurig.small_stack()
    gpurig.apply()
    gpurig.small_stack(cudnn="8.2.1")
    changes = gpurig.apply().changes
    assert [changes[0], changes[-1]] == [(action, "Slurm node queue-st-1") for action in ("drain", "resume")]

    node.ssh("rm /opt/slurm/bin/scontrol")
    gpurig.small_stack()
    outcome = gpurig.apply(status=1)
    assert "scontrol is neither in /opt/slurm/bin" in outcome.host["error"]
    assert node.path("/usr/local/cuda-10.2/lib64/libcudnn.so.8").exists()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["gpu1.lab.example", "a100-1"])
def test_slurm_node_with_a_fully_qualified_host_name_is_drained(node, gpurig, name):
    node.write("/etc/hosts", "127.0.0.1 localhost\n192.0.2.1 gpu1.lab.example gpu1\n")
    restart_slurm(node, f"NodeName={name} NodeHostname=gpu1.lab.example")
    gpurig.small_stack()
    gpurig.apply()
    gpurig.small_stack(cudnn="8.2.1")
    assert gpurig.apply().changes[0] == ("drain", f"Slurm node {name}")


def test_a_users_process_named_slurmd_does_not_choose_what_root_runs(host, gpurig):
    gpurig.small_stack()
    gpurig.apply()
    host.ssh(
        "cp /bin/sleep slurmd; printf '#!/bin/sh\\ntouch /tmp/ran\\n' >scontrol; chmod +x scontrol; "
        "./slurmd 900 >/dev/null 2>&1 &",
        "guest",
    )
    gpurig.small_stack(cudnn="8.2.1")
    assert "drain" not in dict(gpurig.plan().changes)
    host.ssh("test ! -e /tmp/ran")
