"""Hosts that the last release provisioned."""

import pytest

from tests.lab import standins
from tests.lab.released import create_released_gpurig

IGNORED = ("/usr/local/var", "/opt/lab", "/home/*/.local", "/etc/ld.so.cache")
PROFILE = '[profile]\nusers = ["ops", "guest"]\neveryone = true\nmodulefiles = true\n'


@pytest.fixture
def released(lab, gpurig):
    return create_released_gpurig(lab, gpurig.folder)


def get_state(host):
    return host.state("/etc", "/usr/local", "/home", "/opt", apart_from=IGNORED)


@pytest.mark.parametrize("prefix", ["/usr/local", pytest.param("/opt/lab", marks=pytest.mark.slow)])
def test_a_released_host_needs_no_change_and_is_rolled_back_and_removed(
    host, gpurig, released, mirror, prefix
):
    before = get_state(host)
    settings = f'prefix = "{prefix}"\n{PROFILE}[mirrors]\nconda-forge = "{mirror.url}/t/TOKEN/conda-forge"'
    for edition in "AB":
        released.served_stack(mirror, edition, settings)
        released.apply()
    find_token = "grep -rsl TOKEN /var/lib/gpurig"
    assert host.ssh(find_token, "guest", check=False).stdout.count(".json") == 2

    installed = host.snapshot("/etc", prefix, "/home")
    assert gpurig.apply().changes == []
    assert host.snapshot("/etc", prefix, "/home") == installed
    assert host.ssh(find_token, "guest", check=False).stdout == ""

    mirror.requests.clear()
    gpurig.back("rollback")
    assert mirror.requests == []
    assert host.ssh('cat "$CUDA_HOME/edition"; bazel --version', "guest") == "Abazel 6.4.0\n"
    gpurig.served_stack(mirror, "A", settings)
    gpurig.converged()

    gpurig.back("remove")
    assert get_state(host) == before
    assert host.ssh(f"find {prefix} -name var -prune -o -name ca-certificates -prune -o -type f -print") == ""


@pytest.mark.slow
def test_the_damage_of_a_released_gc_is_repaired(host, gpurig, released, mirror):
    released.served_stack(mirror, "A", PROFILE)
    released.apply()
    first_stack = released.file.read_text()
    released.stack('bazel = { version = "6.5.0", archive = "bazel" }\n', bazel=standins.bazel("6.5.0"))
    released.apply()
    released.back("gc", "gpu1", released.file)
    find_references = "grep -rl /usr/local/cuda /etc/ld.so.c* /usr/local/etc /usr/local/share"
    assert len(host.ssh(find_references).splitlines()) == 3

    gpurig.back("gc")
    assert host.ssh(find_references, check=False).stdout == ""
    gpurig.back("rollback")
    gpurig.stack(first_stack)
    gpurig.converged()


@pytest.mark.slow
def test_a_released_environment_is_restored_or_the_rollback_is_refused(host, gpurig, released):
    def apply_packages(controller, packages):
        controller.stack(f'[env.work]\npython = "3.12"\ncuda = "none"\npackages = {packages}')
        controller.apply()

    apply_packages(released, '["six<1.16"]')
    apply_packages(released, '["six==1.16.0"]')
    apply_packages(released, '["six==1.17.0"]')
    gpurig.converged()
    gpurig.back("gc")
    gpurig.back("rollback")
    get_version = "/usr/local/envs/work/bin/python -c 'import six; print(six.__version__)'"
    assert host.ssh(get_version) == "1.16.0\n"

    gpurig.back("gc")
    assert "did not record the package versions" in gpurig.back("rollback", status=2).host["error"]
    assert host.ssh(get_version) == "1.16.0\n"
