"""`remove` takes only the packages that gpurig's own transaction installed."""

import pytest

from tests.lab import repositories, standins
from tests.lab.released import get_release_environment
from tests.lab.repositories import Package

# The colleague gets the dpkg lock between gpurig's download and its install.
INTERPOSER = """#!/bin/sh
case " $* " in *" --download-only "*) ;; *" install "*) /usr/bin/apt-get -qq -y install {} ;; esac
exec /usr/bin/apt-get "$@"
"""
LIST_PACKAGES = (
    "dpkg-query -W -f '${Package} ${db:Status-Status}\\n' | grep -E '^(unzip|helper|database) ' || :"
)


@pytest.fixture
def host(lab, mirror, gpurig):
    """The stack needs unzip, which needs helper."""
    host = lab.start("bare")
    packages = [
        Package("unzip", "9", {"/usr/bin/unzip": "#!/bin/sh\n"}, needs=("helper",)),
        *(Package(name, "1") for name in ("helper", "database", "curl")),
    ]
    repositories.publish_apt(mirror.folder / "apt", packages)
    host.write("/etc/apt/sources.list", f"deb [trusted=yes] {mirror.url}/apt /\n")
    host.ssh("rm -rf /var/lib/apt/lists/*; ln -s /bin/true /usr/local/bin/curl")
    gpurig.stack('bazel = { version = "6.5.0", archive = "b" }', b=standins.bazel("6.5.0"))
    return host


def interpose_install(host, package):
    repositories.lay_out({"/usr/local/bin/apt-get": INTERPOSER.format(package)}, host.root)


@pytest.mark.parametrize("installer", ["current", pytest.param("release 0.2", marks=pytest.mark.slow)])
def test_a_package_that_a_colleague_installs_meanwhile_stays(host, gpurig, tmp_path, installer):
    interpose_install(host, "database")
    gpurig.apply(**(get_release_environment() if installer != "current" else {}))
    assert host.ssh(LIST_PACKAGES) == "database installed\nhelper installed\nunzip installed\n"
    changes = gpurig.back("remove").changes
    assert [name for _, name in changes if name.startswith("packages")] == ["packages helper unzip"]
    assert host.ssh(LIST_PACKAGES) == "database installed\n"


@pytest.mark.slow
def test_a_journal_of_release_0_2_alone_proves_nothing(host, gpurig, tmp_path):
    gpurig.apply(**get_release_environment())
    host.ssh("rm /var/log/apt/history.log")
    gpurig.back("remove")
    assert host.ssh(LIST_PACKAGES) == "helper installed\nunzip installed\n"


@pytest.mark.slow
def test_an_earlier_installations_configuration_is_not_purged(host, gpurig):
    host.ssh("apt-get -qq update && apt-get -qq -y install helper && dpkg --remove helper")
    gpurig.apply()
    gpurig.back("remove")
    assert host.ssh(LIST_PACKAGES) == "helper config-files\n"


@pytest.mark.slow
def test_a_package_that_a_user_has_installed_again_stays(host, gpurig):
    gpurig.apply()
    host.ssh("dpkg --purge unzip && apt-get -qq -y install unzip")
    gpurig.back("remove")
    assert host.ssh(LIST_PACKAGES) == "helper installed\nunzip installed\n"


@pytest.mark.slow
def test_apt_holds_the_lock_while_it_runs_both_hooks(host):
    probe = "if dpkg --configure -a 2>/dev/null; then echo free; else echo locked; fi >>/root/states"
    hooks = " ".join(
        f"-o 'DPkg::{name}-Invoke::=unset DPKG_FRONTEND_LOCKED; {probe}'" for name in ("Pre", "Post")
    )
    host.ssh(f"apt-get -qq update && apt-get -qq -y {hooks} install database")
    assert host.read("/root/states") == "locked\nlocked\n"


@pytest.mark.slow
def test_dnf_reports_only_its_own_transaction(lab, gpurig, mirror):
    host = lab.start()
    host.ssh("apt-get -qq update && apt-get -qq -y --no-install-recommends install dnf rpm")
    host.pretend_system("rocky", "9.5", "rhel")
    packages = [Package(name, "1") for name in ("filesystem", "helper", "database")]
    packages.append(Package("unzip", "9", {"/usr/bin/unzip": "#!/bin/sh\n"}, needs=("helper",)))
    repositories.publish_dnf(mirror.folder / "baseos", packages)
    host.write("/etc/yum.repos.d/base.repo", f"[baseos]\nbaseurl={mirror.url}/baseos\ngpgcheck=0\n")
    host.write("/etc/dnf/vars/releasever", "9\n")
    host.write("/etc/rpm/macros", "%_dbpath /var/lib/rpm\n")
    host.ssh("rm -f /usr/bin/unzip; dnf -y install filesystem")
    interposer = INTERPOSER.format("database").replace("apt-get -qq", "dnf").replace("apt-get", "dnf")
    repositories.lay_out(
        {"/usr/local/bin/dnf": interposer.replace("database ;;", "database >/dev/null ;;")}, host.root
    )
    gpurig.stack('bazel = { version = "6.5.0", archive = "b" }', b=standins.bazel("6.5.0"))
    gpurig.apply()
    gpurig.back("remove")
    assert host.ssh("rpm -qa --qf '%{NAME}\\n' | sort") == "database\nfilesystem\n"
