"""After exit status 0, `rollback`, `gc` and `remove` have left the host in the state that they promise."""

import json
import os
import signal

import pytest

from tests.lab import standins
from tests.lab.cli import BIN, CHECKOUT
from tests.lab.hosts import wait_until
from tests.lab.jobs import ask, without_stack

LOADER_ENTRY = "/etc/ld.so.conf.d/gpurig.conf"
BAZEL = '[bazel]\nversion = "6.5.0"\narchive = "bazel"\n'
MODULEFILES = "[profile]\nmodulefiles = true\n"


def write_stack(gpurig, version, before="", after="", mirror=None, url_path="toolkits"):
    """Write a stack with one toolkit, from `mirror` if given and otherwise from a file."""
    content, name = standins.toolkit(version), f"toolkit-{version}"
    source = f'archive = "{name}"'
    if mirror:
        source = 'archive = "{}"\nsha256 = "{}"'.format(*mirror.put(f"{url_path}/{name}", content))
    text = f'{before}\n[[cuda]]\nversion = "{version}"\ncompiler = false\n{source}\n{after}'
    gpurig.stack(text, **{name: content, "bazel": standins.bazel("6.5.0")})


def write_edition(gpurig, mirror, edition):
    """Write a stack whose toolkit has `edition` in a file of that name, and needs no other change."""
    url, sha256 = mirror.put(edition, standins.toolkit("12.4", extra={"edition": edition}))
    cuda = f'{{ version = "12.4", compiler = false, archive = "{url}", sha256 = "{sha256}" }}'
    gpurig.stack(f"cuda = {cuda}\nldconfig = false")


def interrupt_during_download(gpurig, mirror, edition):
    """Kill an apply of `edition`. Its job stays blocked until `mirror.flowing` is set."""
    write_edition(gpurig, mirror, edition)
    mirror.flowing.clear()
    interrupted = gpurig.start(gpurig.command("apply", "gpu1", "--yes"))
    wait_until(lambda: any(path == f"/{edition}" for path, *_ in mirror.requests))
    os.killpg(interrupted.pid, signal.SIGKILL)
    gpurig.finish(interrupted, None)


def run_pyinfra(gpurig, deploy):
    (gpurig.folder / "inventory.py").write_text('hosts = ["gpu1"]')
    data = [f"--data=ssh_config_file={gpurig.lab.ssh_config}", f"--data=stack={gpurig.file}"]
    command = [BIN / "pyinfra", "inventory.py", CHECKOUT / "deploys" / deploy, "-y", *data]
    return gpurig.finish(gpurig.start(command))


def get_default_version(host, user="ops"):
    return host.ssh("nvcc -V", user).split("release ")[1].split(",")[0]


def test_rollback_reinstalls_a_toolkit_that_gc_removed(host, gpurig):
    for version in ("12.4", "12.2"):
        write_stack(gpurig, version, after=MODULEFILES)
        gpurig.apply()
    assert ("remove", "/usr/local/cuda-12.4") in gpurig.back("gc", "gpu1", gpurig.file).changes
    assert host.ssh("ls /usr/local/share/modulefiles/cuda") == "12.2.lua\n"

    host.ssh("rm -rf /usr/local/var/gpurig/cache")
    archive = (gpurig.folder / "toolkit-12.4").rename(gpurig.folder / "elsewhere")
    before = host.snapshot("/etc", "/usr/local", "/home")
    assert "toolkit-12.4 with the sha256" in gpurig.back("rollback", status=None).host["error"]
    assert host.snapshot("/etc", "/usr/local", "/home") == before
    archive.rename(gpurig.folder / "toolkit-12.4")

    first_run = ask(gpurig, "history", "--json").host["history"][0]
    changes = gpurig.back("rollback").changes
    date = first_run["when"][:19].replace("T", " ")
    assert changes[0] == ("restore", f"run {first_run['run']} of {date} UTC")
    assert ("install", "/usr/local/cuda-12.4") in changes
    assert get_default_version(host) == "12.4"
    assert not host.path("/usr/local/cuda-12.2").exists()
    write_stack(gpurig, "12.4", after=MODULEFILES)
    gpurig.converged()


def test_rollback_returns_to_an_interrupted_stack_that_was_applied_again(host, gpurig, mirror):
    write_edition(gpurig, mirror, "A")
    gpurig.apply()
    interrupt_during_download(gpurig, mirror, "B")
    mirror.flowing.set()
    host.ssh("flock /var/lib/gpurig/jobs/lock true")
    assert gpurig.apply().host["status"] == "ok"
    write_edition(gpurig, mirror, "C")
    gpurig.apply()

    gpurig.back("rollback")
    assert host.read("/usr/local/cuda-12.4/edition") == "B"


@pytest.mark.slow
def test_rollback_waits_for_the_job_of_an_interrupted_apply(host, gpurig, mirror):
    write_edition(gpurig, mirror, "A")
    gpurig.apply()
    interrupt_during_download(gpurig, mirror, "B")
    rollback = gpurig.start(without_stack(gpurig, "rollback", "gpu1", "--yes"))
    wait_until(lambda: len(list(host.path("/var/lib/gpurig/history").glob("*.json"))) == 3, 120)
    mirror.flowing.set()
    gpurig.finish(rollback)
    host.ssh("flock /var/lib/gpurig/jobs/lock true")
    assert host.read("/usr/local/cuda-12.4/edition") == "A"


def test_gc_leaves_no_reference_to_a_toolkit_that_it_removed(host, gpurig):
    write_stack(gpurig, "12.4", after=MODULEFILES)
    gpurig.apply()
    gpurig.stack("[profile]\nmodulefiles = true")
    gpurig.back("gc", "gpu1", gpurig.file)
    assert host.ssh('echo "$CUDA_HOME$CUDA_ROOT$LD_LIBRARY_PATH"', "ops") == "\n"
    assert (
        host.ssh(
            "grep -rl /usr/local/cuda /etc/ld.so.c* /usr/local/etc /usr/local/share; ls /usr/local | grep cuda",
            check=False,
        ).stdout
        == ""
    )
    assert gpurig.back("gc", "gpu1", gpurig.file).changes == []


def test_two_prefixes_coexist_and_are_removed_independently(host, gpurig):
    host.ssh("apt-get -qq -y purge unzip; ldconfig")
    ignored = ("/usr/local/var", "/opt/second", "/home/*/.local", "/etc/ld.so.cache")
    before = host.state("/etc", "/usr/local", "/opt", "/home", apart_from=ignored)
    profile = '[profile]\nusers = ["ops"]\neveryone = true\n'
    installer = standins.bazel_installer(standins.bazel("6.5.0"))

    def write_prefix_stack(prefix, version):
        write_stack(gpurig, version, f'prefix = "{prefix}"', BAZEL + profile)
        (gpurig.folder / "bazel").write_bytes(installer)

    for prefix, version in (("/usr/local", "11.8"), ("/opt/second", "12.4")):
        write_prefix_stack(prefix, version)
        gpurig.apply()
    assert get_default_version(host) == "12.4"
    write_prefix_stack("/usr/local", "11.8")
    gpurig.converged()
    assert host.ssh("ldconfig -p | grep -c 'libcudart.so.1[12] '") == "2\n"

    assert gpurig.back("remove", "gpu1", "--prefix", "/usr/local").findings == ["shared-parts-kept"]
    write_prefix_stack("/opt/second", "12.4")
    gpurig.converged()
    assert "/usr/local/" not in host.ssh(f"cat {LOADER_ENTRY} /etc/profile.d/gpurig.sh /home/ops/.bashrc")
    assert get_default_version(host, "guest") == "12.4"

    gpurig.back("remove")
    assert host.state("/etc", "/usr/local", "/opt", "/home", apart_from=ignored) == before
    assert not host.inspect().package("unzip").is_installed


def test_no_secret_of_a_url_is_readable_and_rollback_still_downloads(host, gpurig, mirror):
    mirrors = (
        f'[mirrors]\nconda-forge = "{mirror.url.replace("//", "//me:pa/ss@")}/t/CHANNEL-TOKEN/conda-forge"'
    )
    write_stack(gpurig, "12.4", after=mirrors, mirror=mirror, url_path="t/PATH-TOKEN")
    gpurig.apply()
    write_stack(gpurig, "12.2")
    gpurig.apply()
    gpurig.back("gc", "gpu1", gpurig.file)
    gpurig.back("rollback")
    assert get_default_version(host) == "12.4"
    assert (
        host.ssh(
            "grep -rsl -e TOKEN -e pa/ss -e pa%2Fss /var/lib/gpurig /usr/local", "guest", check=False
        ).stdout
        == ""
    )
    assert host.ssh("grep -rl -e pa/ss -e pa%2Fss /var/lib/gpurig", check=False).stdout == ""
    assert "TOKEN" not in ask(gpurig, "history", "--json").stdout


@pytest.mark.slow
def test_rollback_to_a_pyinfra_deploy_installs_only_its_component(host, gpurig):
    write_stack(gpurig, "12.4", after=BAZEL)
    run_pyinfra(gpurig, "cuda.py")
    write_stack(gpurig, "12.2")
    gpurig.apply()
    gpurig.back("gc", "gpu1", gpurig.file)
    gpurig.back("rollback")
    assert "12.4" in host.ssh("/usr/local/cuda/bin/nvcc -V")
    assert host.ssh("ls /usr/local/bin /usr/local/etc") == "/usr/local/bin:\n\n/usr/local/etc:\n"


@pytest.mark.slow
def test_rollback_after_gc_restores_the_exact_package_versions(host, gpurig, mirror):
    def write_env_stack(requirement, python="3.12"):
        gpurig.stack(
            f'[mirrors]\npypi = "{mirror.url}/simple"\n'
            f'[env.work]\npython = "{python}"\ncuda = "none"\npackages = {json.dumps([requirement])}'
        )

    def get_version():
        return host.ssh(
            """/usr/local/envs/work/bin/python -c 'import importlib.metadata as m; print(m.version("tool"))'"""
        )

    standins.publish_wheel(mirror, "simple", "tool", "1.0")
    index = mirror.folder / "simple/tool/index.html"
    first_link = index.read_text()
    write_env_stack("tool")
    gpurig.apply()
    standins.publish_wheel(mirror, "simple", "tool", "2.0")
    index.write_text(first_link + index.read_text())
    write_env_stack("tool>=2")
    gpurig.apply()
    assert get_version() == "2.0\n"
    gpurig.back("gc")

    assert ("replace", "/usr/local/envs/work") in gpurig.back("rollback").changes
    assert get_version() == "1.0\n"
    write_env_stack("tool")
    gpurig.converged()

    # This stack is not applied, so the environment still runs on Python 3.12.
    write_env_stack("tool", python="3.13")
    assert gpurig.back("gc", "gpu1", gpurig.file).findings == ["tree-in-use"]
    assert get_version() == "1.0\n"
