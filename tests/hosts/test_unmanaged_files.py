"""What gpurig did not write exists once, at its path, with its latest content."""

import shlex

import pytest

from tests.lab.cli import Gpurig
from tests.lab.hosts import wait_until
from tests.lab.images import CA_BUNDLE
from tests.lab.prefixes import Prefix

ODD_NAMES = [
    "new\nline",
    "a\ttab",
    "-rf",
    "*",
    "back\\slash",
    ".gpurig-notes",
    "model.pyc",
    "__pycache__/notes",
]


@pytest.fixture(scope="module")
def host(module_lab):
    return module_lab.start()


@pytest.fixture
def prefix(host, tmp_path):
    return Prefix(host, Gpurig(host.lab, tmp_path), f"/opt/{tmp_path.name}")


def get_evidence(outcome):
    return " ".join(each["evidence"] for each in outcome.host["findings"] if each["id"] == "files-moved")


def test_a_mounted_disk_survives_repair_upgrade_gc_and_remove(prefix, host):
    prefix.apply("A")
    # A bind mount has the device number of its surroundings.
    host.ssh("mkdir /srv/disk && echo results >/srv/disk/first")
    prefix.run_in_toolkit("mkdir 'da ta'; mount --bind /srv/disk 'da ta'; rm bin/nvcc")
    prefix.apply("A")
    prefix.run_in_toolkit("echo results >'da ta/second'")
    prefix.apply("B")
    assert prefix.run_in_toolkit("cat edition; test ! -e only-in-A") == "B"
    prefix.run("gc")
    prefix.run("remove")
    assert (
        prefix.run_in_toolkit("mountpoint -q 'da ta'; ls -A; cat /srv/disk/*") == "da ta\nresults\nresults\n"
    )


@pytest.mark.slow
def test_a_mount_over_a_managed_directory_is_refused_and_untouched(prefix, host):
    prefix.apply("A")
    prefix.run_in_toolkit("mount -t tmpfs none include; echo mine >include/cuda.h")
    before = host.state(prefix.toolkit)
    assert f"{prefix.toolkit}/include is a mount point" in prefix.apply("B", status=1).host["error"]
    assert host.state(prefix.toolkit) == before
    prefix.run("remove")
    assert prefix.run_in_toolkit("find . -type f -exec cat {} +") == "mine\n"


def test_files_saved_during_a_repair_and_into_the_previous_version_all_exist(prefix, host):
    prefix.apply("A")
    prefix.apply("B")
    host.ssh(f"cd {prefix.path}/.cuda-10.2.gpurig-old-*/include && echo late >late")
    # One program saves by absolute path, and one relative to its working directory.
    for name, directory in (("absolute", f"{prefix.toolkit}/lib64"), ("relative", ".")):
        loop = f"n=0; until [ -e /tmp/stop ]; do n=$((n+1)); echo >{directory}/{name}-$n; sleep 0.005; done"
        prefix.run_in_toolkit(f"cd bin; ({loop}; echo $n >/tmp/{name}) >/dev/null 2>&1 &")
    prefix.run_in_toolkit("rm edition")
    prefix.gpurig.apply()
    host.ssh("touch /tmp/stop")
    wait_until(lambda: host.ssh("cat /tmp/absolute /tmp/relative | wc -l") == "2\n")
    prefix.run("gc")
    for name, directory in (("absolute", "lib64"), ("relative", "bin")):
        numbers = range(1, int(host.ssh(f"cat /tmp/{name}")) + 1)
        assert prefix.find_files(f"{name}-*") == sorted(
            f"{prefix.toolkit}/{directory}/{name}-{n}" for n in numbers
        )
    assert prefix.find_files("late") == [f"{prefix.toolkit}/include/late"]
    assert prefix.find_files("*.gpurig-old-*") == []


def test_rollback_keeps_edits_and_deletions_of_files_of_any_name_and_type(prefix, host):
    prefix.apply("A", cudnn="7.6.5")
    prefix.run_in_toolkit(
        "echo first >notes; echo >deleted; echo frontend >include/cudnn_frontend.h; "
        "mkdir mine lib64/__pycache__; mkfifo lib64/fifo; ln -s nowhere lib64/link; "
        f"cd lib64; touch -- {shlex.join(ODD_NAMES)}"
    )
    list_unmanaged = (
        "stat -c '%i %n' mine include/cudnn_frontend.h; cd lib64; "
        f"stat -c '%i %n' -- fifo link {shlex.join(ODD_NAMES)}"
    )
    inodes = prefix.run_in_toolkit(list_unmanaged)
    assert "files-moved" not in prefix.apply("B", cudnn="8.2.1").findings
    assert prefix.run_in_toolkit(list_unmanaged) == inodes
    prefix.run_in_toolkit("echo second >notes.tmp; mv notes.tmp notes; rm deleted")
    prefix.run("rollback")
    assert (
        prefix.run_in_toolkit("cat edition notes; readlink lib64/libcudnn.so") == "Asecond\nlibcudnn.so.7\n"
    )
    assert prefix.run_in_toolkit(list_unmanaged) == inodes
    assert prefix.find_files("deleted") == []
    assert prefix.find_files("notes") == [
        f"{prefix.toolkit}/lib64/__pycache__/notes",
        f"{prefix.toolkit}/notes",
    ]
    assert prefix.find_files("cudnn_frontend.h") == [f"{prefix.toolkit}/include/cudnn_frontend.h"]


@pytest.mark.slow
def test_what_must_give_way_is_backed_up_and_named(prefix, host):
    prefix.apply("A", cudnn="7.6.5")
    prefix.run_in_toolkit("echo mine >NEWS; echo patched >include/cuda.h; echo patched >>include/cudnn.h")
    evidence = get_evidence(prefix.apply("B", cudnn="8.2.1", extra={"NEWS": "theirs"}))
    for name, content in (("NEWS", "mine"), ("include/cuda.h", "patched"), ("include/cudnn.h", "patched")):
        assert f"{prefix.toolkit}/{name} to {prefix.backups}/" in evidence
        assert host.ssh(f"tail -qn 1 {prefix.backups}/*{prefix.toolkit}/{name}") == f"{content}\n"


@pytest.mark.slow
def test_files_that_remove_left_keep_their_paths_at_the_next_install(prefix, host):
    prefix.apply("A")
    prefix.run_in_toolkit(
        "echo mine >lib64/libnccl.a; ln -sfn /srv ../cuda; echo mine >../var/gpurig/cache/notes"
    )
    prefix.run("remove")
    assert prefix.run_in_toolkit("readlink ../cuda; ls ../var/gpurig/cache") == "/srv\nnotes\n"
    prefix.apply("B")
    assert prefix.find_files("libnccl.a") == [f"{prefix.toolkit}/lib64/libnccl.a"]
    prefix.gpurig.converged()


@pytest.mark.parametrize("recorded_path", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_a_copy_of_a_tree_is_its_users(prefix, host, recorded_path):
    prefix.apply("A", cudnn="7.6.5")
    if not recorded_path:
        # As release 0.2 wrote it.
        prefix.run_in_toolkit(r"rm -f .gpurig*/path; sed -i '/\.gpurig\/path/d' .gpurig/receipt")
        prefix.gpurig.converged()
    copy = f"{prefix.toolkit}-mine"
    host.ssh(f"cp -a {prefix.toolkit} {copy}")
    before = host.state(copy)
    prefix.run("remove")
    assert host.state(copy) == before
    assert not host.path(prefix.toolkit).exists()


@pytest.mark.slow
@pytest.mark.parametrize("command", ["apply", "rollback"])
def test_a_switch_that_was_killed_at_any_rename_is_completed(prefix, host, command):
    prefix.apply("A")
    prefix.run_in_toolkit("echo mine >lib64/notes")
    # The wrapper kills its job at the chosen call of mv within a switch.
    host.write(
        "/usr/local/bin/mv",
        f"#!/bin/sh\nif [ -f {prefix.path}/.cuda-10.2.gpurig-switch/plan ] && read -r count </tmp/count; then\n"
        '  echo $((count - 1)) >/tmp/count; [ "$count" != 0 ] || kill -9 0\nfi\nexec /bin/mv "$@"\n',
    )
    host.ssh("chmod +x /usr/local/bin/mv")
    edition = "A"
    for count in range(7):
        host.ssh(f"echo {count} >/tmp/count")
        assert "killed" in prefix.apply(f"B{count}", status=1).host["error"]
        assert prefix.find_files("notes") == [f"{prefix.toolkit}/lib64/notes"]
        if command == "apply":
            prefix.gpurig.repairs()
            edition = f"B{count}"
        else:
            prefix.run("rollback")
        assert prefix.run_in_toolkit("cat edition; ls -d only-in-*") == f"{edition}only-in-{edition}\n"
    host.ssh("rm /usr/local/bin/mv")
    prefix.run("remove")
    assert prefix.run_in_toolkit("find . ! -type d") == "./lib64/notes\n"


@pytest.mark.slow
def test_gc_spares_what_release_0_2_left_in_hidden_directories(prefix, host):
    prefix.apply("A")
    prefix.apply("B")
    # It kept a copy of each unmanaged file in the previous version, and took mounts into the staging directory.
    host.ssh(
        f"cd {prefix.path}; old=$(echo .cuda-10.2.gpurig-old-*); rm -f $old/.gpurig/path; "
        "echo mine >cuda/linked; ln cuda/linked $old/; echo late >$old/late; "
        "data=.cuda-10.2.gpurig-stage/new/cuda-10.2/data; mkdir -p $data /srv/stage; "
        "mount --bind /srv/stage $data; echo results >$data/file"
    )
    assert f"{prefix.toolkit}/late to {prefix.backups}/" in get_evidence(prefix.run("gc"))
    assert host.ssh(f"cat /srv/stage/file {prefix.backups}/*{prefix.toolkit}/late") == "results\nlate\n"
    assert prefix.find_files("linked") == [f"{prefix.toolkit}/linked"]


@pytest.mark.slow
def test_rollback_leaves_one_version_of_a_package_that_a_user_upgraded(prefix, host):
    environment = f"{prefix.path}/envs/a"
    pip = f"{environment}/bin/pip"
    for version in ("3.5", "3.6"):
        prefix.gpurig.stack(
            f'prefix = "{prefix.path}"\n[env.a]\npython = "3.12"\npackages = ["idna=={version}"]'
        )
        prefix.gpurig.apply()
    host.ssh(
        f"{pip} install -q --cert {CA_BUNDLE} idna==3.10 iniconfig==2.0.0; echo mine >{environment}/bin/run"
    )
    assert "idna-3.10.dist-info" in get_evidence(prefix.run("rollback"))
    assert host.ssh(f"cd {environment}/lib/python3.12/site-packages; ls -d idna-*") == "idna-3.5.dist-info\n"
    assert host.ssh(f"{pip} freeze").split() == ["idna==3.5", "iniconfig==2.0.0"]

    prefix.gpurig.stack(f'prefix = "{prefix.path}"\n[env.a]\npython = "3.11"\npackages = ["idna==3.6"]')
    prefix.gpurig.apply()
    assert host.ssh(f"ls {environment}/lib; {pip} freeze").split() == ["python3.11", "idna==3.6"]
    prefix.run("remove")
    remaining = host.ssh(f"find {prefix.path} -path {prefix.path}/var -prune -o ! -type d -print")
    assert remaining == f"{environment}/bin/run\n"
