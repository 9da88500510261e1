"""`history`, `rollback`, `remove` and `gc`."""

import json

import pytest

from tests.lab import drivers, repositories, standins
from tests.lab.jobs import ask

EVERYTHING = ("/etc", "/usr", "/home", "/opt", "/root")
# docs/history.md lists these. The rest is the loader's own cache, which is compared by what it holds.
LEFT = ("/usr/local/var", "/home/*/.local", "/etc/ld.so.cache")
BOOKKEEPING = (*LEFT, "*/.gpurig*/receipt", "*/.*.gpurig-old*")
ODD = '/opt/o\'dd "na$(touch pwned)me" é'


def state(host, apart_from):
    return host.state(*EVERYTHING, apart_from=apart_from) | set(host.ssh("ldconfig -p").splitlines())


def test_rollback_gives_the_stack_before_without_a_download(host, gpurig, mirror):
    gpurig.served_stack(mirror, "A")
    gpurig.apply()
    assert "no earlier stack" in gpurig.back("rollback", status=1).host["error"]
    host.ssh("echo mine >/usr/local/cuda/notes")
    first, stack = state(host, BOOKKEEPING), gpurig.file.read_text()
    gpurig.served_stack(mirror, "B", '[profile]\nusers = ["ops", "guest"]\nmodulefiles = true')
    gpurig.apply()
    host.ssh("rm /usr/local/cuda/lib64/libcudnn.so /usr/local/cuda/edition")
    gpurig.repairs()

    host.ssh("rm -r /usr/local/var/gpurig/cache")
    mirror.requests.clear()
    assert ("restore", "/usr/local/cuda-10.2") in gpurig.back("rollback").changes
    assert state(host, BOOKKEEPING) == first
    assert mirror.requests == []
    gpurig.stack(stack)
    gpurig.converged()

    runs = ask(gpurig, "history", "--json").host["history"]
    assert [(run["command"], run["state"]) for run in runs] == [
        ("apply", "done"),
        ("apply", "undone"),
        ("apply", "undone"),
        ("rollback", "done"),
    ]
    assert runs[0]["stack"]["bazel"]["version"] == "6.4.0"
    assert runs[0]["by"] in ask(gpurig, "history").stdout


def test_rollback_after_a_failure_and_after_gc(host, gpurig, mirror):
    secret = mirror.url.replace("//", "//user:s3cret@")
    gpurig.served_stack(mirror, "A", f'[mirrors]\nnvidia = "{secret}"')
    gpurig.apply()
    first = state(host, BOOKKEEPING)
    gpurig.served_stack(mirror, "B")
    (mirror.folder / "B/bazel").unlink()
    gpurig.apply(status=1)
    gpurig.back("rollback")
    assert state(host, BOOKKEEPING) == first

    gpurig.served_stack(mirror, "B")
    gpurig.apply()
    assert ("remove", "/usr/local/var/gpurig/cache") in gpurig.back("gc").changes
    assert (
        host.ssh("find /usr/local -name '*gpurig-old*'; ls /usr/local/lib/gpurig")
        == "bazel-6.4.0\nbazel-6.5.0\n"
    )
    assert gpurig.back("gc", "gpu1", gpurig.file).changes == [("remove", "/usr/local/lib/gpurig/bazel-6.4.0")]
    gpurig.converged()
    gpurig.back("rollback")
    assert host.ssh("cat /usr/local/cuda/edition; bazel --version") == "Abazel 6.4.0\n"
    assert "s3cret" not in host.ssh("cat /var/lib/gpurig/history/*") + ask(gpurig, "history", "--json").stdout


def test_remove_leaves_the_host_as_it_was(host, gpurig, mirror):
    by_hand = standins.toolkit_members("11.2", top="/usr/local/cuda-11.2")
    by_hand |= {
        name.replace("cuda/", "/usr/local/cuda-11.2/"): data
        for name, data in standins.cudnn_members("8.1.0").items()
    }
    repositories.lay_out(
        by_hand | {"/usr/local/cuda/theirs": "a folder", "/usr/local/bin/bazel": "#!/bin/sh\n"}, host.root
    )
    host.ssh(
        "printf '\\xef\\xbb\\xbfexport A=1\\r\\nno newline=1' >.bashrc; chmod 640 .bashrc; mv .profile real; ln -s real .bash_profile",
        "guest",
    )
    host.ssh("apt-get -qq -y purge unzip; ldconfig")
    before, packages = state(host, LEFT), host.ssh("dpkg -l")

    users = '[profile]\nusers = ["ops", "guest"]\neveryone = true'
    for edition in "AB":
        gpurig.served_stack(mirror, edition, users)
        gpurig.apply()
    gpurig.stack(
        '[[cuda]]\nversion = "11.2"\ncudnn = { version = "8.2.1", archive = "cudnn" }',
        cudnn=standins.cudnn("8.2.1"),
    )
    gpurig.apply()
    gpurig.back("remove")
    assert state(host, LEFT) ^ before == set()
    assert host.ssh("dpkg -l") == packages
    assert gpurig.back("remove").changes == []


def test_remove_keeps_what_users_added_in_a_prefix_with_an_odd_name(host, gpurig, mirror):
    host.path(ODD).mkdir()
    host.ssh("chown guest /opt/o*")
    original = host.read("/home/guest/.bashrc")
    for edition in "AB":
        gpurig.served_stack(mirror, edition, f"prefix = {json.dumps(ODD)}")
        gpurig.apply("guest@gpu1")
    host.ssh('echo "alias a=b" >>.bashrc; echo mine >"$CUDA_HOME/notes"', "guest")
    gpurig.back("rollback", "guest@gpu1")
    assert host.ssh('cd "$CUDA_HOME"; cat edition notes', "guest") == "Amine\n"
    gpurig.back("remove", "guest@gpu1")
    assert host.read("/home/guest/.bashrc") == original + "alias a=b\n"
    assert (
        host.ssh("cd /opt/o*; find . -path ./var -prune -o -type f -print; find / -xdev -name pwned")
        == "./cuda-10.2/notes\n"
    )


def test_remove_finds_what_was_installed_before_there_was_a_history(host, gpurig):
    before = state(host, LEFT)
    gpurig.small_stack()
    gpurig.apply()
    host.ssh(
        "rm -r /var/lib/gpurig/history /usr/local/var/gpurig/backups /var/lib/gpurig/backups /home/ops/.local"
    )
    gpurig.back("remove")
    assert {line.split()[0] for line in state(host, LEFT) - before if line[0] == "/"} <= {
        "/home/ops/.bash_profile"
    }
    assert "gpurig" not in host.ssh("cat .bashrc .bash_profile", "ops")


@pytest.mark.slow
def test_the_driver_goes_back_too(lab, gpurig, mirror):
    host = lab.start("dkms")
    host.pretend_system("debian", "12")
    host.ssh("mv /etc/apt/sources.list /etc/apt/debian && rm -r /var/lib/apt/lists/*")
    drivers.publish(mirror, "debian12")
    before = state(host, (*LEFT, "/usr/lib/modules/*/modules.*"))
    for version in (drivers.OLD, "580"):
        gpurig.stack(f'[mirrors]\nnvidia = "{mirror.url}"\n[driver]\nsource = "repo"\nversion = "{version}"')
        gpurig.apply()
    host.pretend(modules=[f"nvidia:{drivers.NEXT}"])
    assert gpurig.back("rollback", status=3).findings == ["reboot-pending"]
    assert drivers.installed(host) == f"{drivers.OLD} open {drivers.OLD}"
    host.pretend()
    gpurig.back("remove")
    assert state(host, (*LEFT, "/usr/lib/modules/*/modules.*")) ^ before == set()
