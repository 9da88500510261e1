"""Root trusts a path only if it controls every component."""

import pytest

from tests.lab import standins
from tests.lab.cli import Gpurig
from tests.lab.repositories import lay_out

LOADER_ENTRY = "/etc/ld.so.conf.d/gpurig.conf"


@pytest.fixture(scope="module")
def host(module_lab):
    return module_lab.start()


@pytest.fixture
def gpurig(host, tmp_path):
    host.ssh(f"rm -rf {LOADER_ENTRY} /var/lib/gpurig /srv/* /etc/victim; mkdir /etc/victim")
    return Gpurig(host.lab, tmp_path)


def test_another_users_prefix_is_written_as_that_user_and_stays_off_the_loaders_path(host, gpurig):
    host.ssh("install -d -o guest /srv/gpu")
    host.ssh("ln -s /etc/victim /srv/gpu/bin", "guest")
    gpurig.small_stack('prefix = "/srv/gpu"')
    assert "/srv/gpu/bin/bazel" in gpurig.apply(status=1).host["error"]
    assert host.ssh("ls -A /etc/victim") == ""

    host.ssh("rm /srv/gpu/bin", "guest")
    gpurig.apply()
    assert (
        host.ssh("find /srv/gpu ! -user guest; bazel=/srv/gpu/bin/bazel; $bazel --version") == "bazel 6.5.0\n"
    )
    assert not host.path(LOADER_ENTRY).exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("set_up", "cause"),
    [
        ("install -d -o guest /srv/a; mkdir /srv/a/gpu", "the user guest owns /srv/a"),
        ("install -d -g guest -m 775 /srv/a; mkdir /srv/a/gpu", "the group guest can write to /srv/a"),
        (
            "install -d -o guest /srv/b; mkdir -p /srv/c/gpu; ln -s ../c /srv/b/c; ln -s b/c /srv/a",
            "guest owns /srv/b",
        ),
        ("mkdir -p /srv/a/gpu; install -d -o guest /srv/a/gpu/etc", "guest owns /srv/a/gpu/etc"),
    ],
    ids=["parent", "group", "symbolic link", "subdirectory"],
)
def test_root_refuses_to_write_below_a_component_that_another_account_controls(host, gpurig, set_up, cause):
    host.ssh(set_up)
    before = host.state("/srv")
    gpurig.small_stack('prefix = "/srv/a/gpu"')
    assert cause in gpurig.apply(status=2).host["error"]
    assert host.state("/srv") == before


@pytest.mark.slow
@pytest.mark.parametrize("key", ["ldconfig = true", "profile.everyone = true"])
def test_no_key_makes_root_run_another_users_files(host, gpurig, key):
    host.ssh("install -d -o guest /srv/gpu")
    gpurig.small_stack(f'prefix = "/srv/gpu"\n{key}')
    assert "the user guest owns /srv/gpu" in gpurig.apply(status=2).host["error"]


@pytest.mark.slow
def test_another_users_toolkit_is_neither_run_by_root_nor_put_on_the_loaders_path(host, gpurig):
    nvcc = standins.nvcc("10.2") + "id -un >>/srv/callers\n"
    lay_out(standins.toolkit_members("10.2", top="/srv/theirs", extra={"bin/nvcc": nvcc}), host.root)
    host.ssh("chown -hR guest /srv/theirs; install -m 666 /dev/null /srv/callers")
    gpurig.stack('prefix = "/srv/gpu"\n[[cuda]]\nversion = "10.2"\npath = "/srv/theirs"')
    assert "prefix-not-trusted" in gpurig.apply().findings
    assert not host.path(LOADER_ENTRY).exists()
    assert "the user guest owns /srv/theirs" in gpurig.apply("root@gpu1", status=2).host["error"]
    assert "root" not in host.read("/srv/callers").split()


@pytest.mark.slow
def test_remove_does_not_follow_a_journal_that_another_user_can_replace(host, gpurig):
    gpurig.small_stack('prefix = "/srv/gpu"\nprofile.users = []')
    gpurig.apply()
    host.ssh("chown guest /srv/gpu")
    assert "/srv/gpu is not root's alone" in gpurig.back("remove", status=1).host["error"]
    host.ssh("chown root /srv/gpu")
    gpurig.back("remove")
    assert host.ssh("ls -A /srv/gpu") == "var\n"
