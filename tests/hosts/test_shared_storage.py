"""Hosts that share a home or a prefix, by bind mounts and through FUSE."""

import json
import os
import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from gpurig.catalog import rows, tables
from tests.lab import fuse, images, standins
from tests.lab.cli import Gpurig
from tests.lab.hosts import wait_until
from tests.lab.jobs import ask

ALL = "gpu1,gpu2,gpu3,gpu4"
OPS_UID = 1000
PROFILE = "export PRECIOUS=1\n"
KEPLER, AMPERE = "102d", "20b0"


class Cluster:
    """Every host has one directory at /bind, and again through its own FUSE mount at /net/fuse.

    /net/squashed is another one, which only ops can enter. ops has its home in /bind.
    """

    def __init__(self, lab, directory, mounts):
        self.lab, self.export, private = lab, directory / "export", directory / "private"
        (self.export / "home").mkdir(parents=True)
        private.mkdir()
        for path in (self.export / "home", private):
            os.chown(path, OPS_UID, OPS_UID)
        for number in range(4):
            net = directory / f"net{number}"
            mounts.enter_context(fuse.mount_client(self.export, net / "fuse"))
            mounts.enter_context(fuse.mount_client(private, net / "squashed", only_uid=OPS_UID))
            shares = [(self.export, "/bind"), (net, "/net"), (self.export / "home", "/home/ops")]
            lab.start(shares=shares, systemd=False)
        self.hosts = lab.hosts

    def reset(self):
        for host in self.hosts:
            for path in ("/var/lib/gpurig", "/opt"):
                shutil.rmtree(f"/proc/{host.first_process}/root{path}", ignore_errors=True)
            Path(f"/proc/{host.first_process}/root/etc/ld.so.conf.d/gpurig.conf").unlink(missing_ok=True)
        self.reset_home()

    def reset_home(self):
        self.hosts[0].ssh(f"find . -mindepth 1 -delete; printf '{PROFILE}' >.bash_profile", "ops")


@pytest.fixture(scope="module")
def module_cluster(module_lab):
    directory = Path(tempfile.mkdtemp(prefix="shares-", dir=images.STORE))
    directory.chmod(0o755)
    with ExitStack() as mounts:
        yield Cluster(module_lab, directory, mounts)
    shutil.rmtree(directory)


@pytest.fixture
def cluster(module_cluster):
    module_cluster.reset()
    return module_cluster


@pytest.fixture
def gpurig(cluster, tmp_path):
    return Gpurig(cluster.lab, tmp_path)


def write_stack(gpurig, mirror, prefix, edition="A", before=""):
    gpurig.served_stack(mirror, edition, f'prefix = "{prefix}"\n{before}')


def get_errors(outcome):
    return [host["error"] for host in outcome.hosts.values()]


def assert_converged(gpurig, hosts=ALL):
    assert all(host["changes"] == [] for host in gpurig.plan(hosts, "--check").hosts.values())


@pytest.mark.parametrize("round_count", [1, pytest.param(12, marks=pytest.mark.slow)])
def test_a_shared_home_is_edited_once_and_keeps_its_content(cluster, gpurig, round_count):
    gpurig.stack(
        'prefix = "/opt/gpu"\nbazel = { version = "6.5.0", archive = "b" }', b=standins.bazel("6.5.0")
    )
    if round_count > 1:
        # Only the start-up files are then left to do, so all hosts reach them at the same moment.
        gpurig.apply(ALL)
    for _ in range(round_count):
        cluster.reset_home()
        gpurig.apply(ALL)
        profile = (cluster.export / "home/.bash_profile").read_text()
        assert profile.startswith(PROFILE)
        assert profile.count(">>> gpurig >>>") == 1
        backups = cluster.export.glob("home/.local/state/gpurig/backups/2*/home/ops/.bash_profile")
        assert [backup.read_text() for backup in backups] == [PROFILE]


@pytest.mark.slow
def test_hosts_with_different_prefixes_each_add_their_line_to_a_shared_home(cluster, gpurig, mirror):
    write_stack(gpurig, mirror, "/opt/gpu")
    hosts = [(f"gpu{number}", {"gpurig": {"prefix": f"/opt/gpu{number}"}}) for number in (1, 2, 3)]
    (gpurig.folder / "inventory.py").write_text(f"lab = {hosts}")
    gpurig.apply("inventory.py")
    for number, host in enumerate(cluster.hosts[:3], 1):
        assert host.ssh("echo $CUDA_HOME", "ops") == f"/opt/gpu{number}/cuda\n"


@pytest.mark.parametrize("prefix", [pytest.param("/bind/root", marks=pytest.mark.slow), "/net/fuse/root2"])
def test_a_shared_root_prefix_is_written_once_and_each_host_loads_it(cluster, gpurig, mirror, prefix):
    write_stack(gpurig, mirror, prefix)
    gpurig.apply(ALL)
    assert sorted(request[0] for request in mirror.requests) == ["/A/bazel", "/A/cudnn", "/A/toolkit"]
    logs = [host.ssh("cat /var/lib/gpurig/jobs/*-cuda-10.2/log") for host in cluster.hosts]
    assert sum("write the receipt" in log for log in logs) == 1
    for host in cluster.hosts:
        assert f"=> {prefix}/cuda-10.2/lib64/libcudnn.so.7" in host.ssh("ldconfig -p")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("prefix", "before"),
    [
        ("/net/fuse/lifecycle", ""),
        ("/home/ops/gpu", ""),
        ("/net/squashed/gpu", 'profile.users = ["ops", "guest"]'),
    ],
    ids=["root", "without root", "root_squash"],
)
def test_all_hosts_upgrade_roll_back_and_remove_a_shared_prefix(cluster, gpurig, mirror, prefix, before):
    last = cluster.hosts[-1]
    for edition in "AB":
        write_stack(gpurig, mirror, prefix, edition, before)
        gpurig.apply(ALL)
        assert last.ssh("cat $CUDA_HOME/edition", "ops") == edition
    assert_converged(gpurig)
    mirror.requests.clear()
    gpurig.back("rollback", ALL)
    assert last.ssh("cat $CUDA_HOME/edition; bazel --version", "ops") == "Abazel 6.4.0\n"
    assert mirror.requests == []
    gpurig.back("gc", ALL)
    gpurig.back("remove", ALL)
    assert (
        last.ssh(f"sleep {fuse.CACHE_SECONDS}; ls -A {prefix}; cat .bash_profile", "ops") == f"var\n{PROFILE}"
    )


@pytest.mark.slow
def test_two_controllers_write_a_shared_prefix_under_its_lock(cluster, gpurig, mirror):
    write_stack(gpurig, mirror, "/net/fuse/two")
    processes = [gpurig.start(gpurig.command("apply", name, "--yes")) for name in ("gpu1", "gpu2")]
    for process in processes:
        gpurig.finish(process)
    assert len(mirror.requests) == 3
    assert_converged(gpurig, "gpu1,gpu2")


@pytest.fixture
def mixed_gpus(cluster, gpurig, mirror):
    """gpu1 has a Kepler GPU and gpu2 an Ampere GPU, so they get different toolkits from one stack."""
    for host, device in zip(cluster.hosts, (KEPLER, AMPERE), strict=False):
        host.pretend(gpus=[device])
    mirrors = f'[mirrors]\nnvidia = "{mirror.url}"'
    gpurig.stack(
        f'prefix = "/net/fuse/mixed"\n{mirrors}\n[[cuda]]\ncompiler = false\ncomponents = ["cuda_nvcc"]'
    )
    for release in {row.release for row in tables.load().rows(rows.Cuda)}:
        nvcc = standins.nvcc(release.rpartition(".")[0])
        standins.publish_redist(mirror, release, {"cuda_nvcc": {"bin/nvcc": nvcc}})
    yield
    for host in cluster.hosts[:2]:
        host.ssh("umount /sys/bus/pci/devices /sys/module")


@pytest.mark.usefixtures("mixed_gpus")
def test_hosts_whose_gpus_need_different_contents_are_refused_before_any_change(cluster, gpurig):
    for error in get_errors(gpurig.apply("gpu1,gpu2", status=2)):
        assert "share /net/fuse/mixed/cuda, but" in error
    assert not (cluster.export / "mixed").exists()
    assert [host.ssh("ls /var/lib | grep -c gpurig || :") for host in cluster.hosts[:2]] == ["0\n"] * 2


@pytest.mark.slow
@pytest.mark.usefixtures("mixed_gpus")
def test_a_later_run_does_not_replace_what_another_kind_of_host_needs(cluster, gpurig):
    gpurig.apply("gpu2")
    link = (cluster.export / "mixed/cuda").readlink()
    assert "gpu1 and gpu2 share /net/fuse/mixed/cuda," in gpurig.apply("gpu1", status=2).host["error"]
    assert (cluster.export / "mixed/cuda").readlink() == link


@pytest.mark.slow
def test_a_host_that_cannot_write_the_prefix_relies_on_one_that_can(cluster, gpurig, mirror):
    reader = cluster.hosts[0]
    reader.ssh("mount -o remount,bind,ro /bind")
    try:
        write_stack(gpurig, mirror, "/bind/exported")
        assert "root_squash or is read-only" in gpurig.apply("gpu1", status=2).host["error"]
        assert not reader.path("/var/lib/gpurig").exists()
        gpurig.apply("gpu1,gpu2", "--batch", "1")
        assert "/bind/exported/cuda-10.2/lib64/libcudnn.so.7" in reader.ssh("ldconfig -p")
    finally:
        reader.ssh("mount -o remount,bind,rw /bind")


@pytest.mark.slow
def test_a_file_that_is_open_when_it_is_deleted_fails_no_command(cluster, gpurig, mirror):
    host, prefix = cluster.hosts[0], "/net/fuse/busy"
    write_stack(gpurig, mirror, prefix)
    gpurig.apply()
    pid = host.ssh(f"sleep 600 <{prefix}/cuda/bin/nvcc >/dev/null 2>&1 & echo $!").strip()
    host.ssh(f"rm {prefix}/cuda/edition")
    gpurig.repairs()
    gpurig.back("gc")
    assert [path.parent.name for path in cluster.export.glob("busy/.*/**/.fuse_hidden*")] == ["bin"]
    host.ssh(f"kill {pid}")
    wait_until(lambda: not list(cluster.export.glob("busy/**/.fuse_hidden*")))
    gpurig.back("gc")
    assert list(cluster.export.glob("busy/.*")) == []


@pytest.mark.slow
def test_logs_shows_only_this_hosts_jobs(cluster, gpurig, mirror):
    write_stack(gpurig, mirror, "/home/ops/gpu")
    gpurig.apply("gpu2")
    assert ask(gpurig, "logs", "--json").findings == ["no-job"]
    assert json.loads((cluster.export / "home/gpu/var/gpurig/shared.json").read_text())["host"] == "gpu2"
