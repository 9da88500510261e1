"""One build for a fleet, through cut connections, kills and caches. The tests share their hosts, and run in order."""

import base64
import re
import subprocess

import pytest

from tests.hosts.test_interfaces import inventory, pyinfra
from tests.lab import standins
from tests.lab.builds import (
    AMPERE,
    BUILD,
    LOG,
    PASCAL,
    STALL,
    TURING,
    WHEELS,
    Rig,
    builders,
    changes,
    imported,
)
from tests.lab.cli import CHECKOUT
from tests.lab.hosts import wait_until
from tests.lab.jobs import ask

pytestmark = pytest.mark.slow
FOUR = "gpu1,gpu2,gpu3,gpu4"
NGINX = """
user www-data; pid /run/cache.pid; events {{}}
http {{ server {{
    listen {address}:8080; root /srv/cache; client_max_body_size 0;
    dav_methods PUT; create_full_put_path on; auth_basic cache; auth_basic_user_file /etc/cache.users;
}} }}
"""


@pytest.fixture(scope="module")
def rig(module_lab, tmp_path_factory):
    rig = Rig(module_lab, tmp_path_factory.mktemp("fleet"))
    rig.hosts = rig.start(AMPERE, PASCAL, TURING, AMPERE)
    yield rig
    rig.mirror.close()


class Counter:
    """The runs of nvcc on all hosts since it was made."""

    def __init__(self, rig):
        self.rig, self.before = rig, sum(rig.compilations())

    def __call__(self):
        return sum(self.rig.compilations()) - self.before


def stalled(rig, hosts, builder):
    """An apply whose build has got half-way."""
    count = Counter(rig)
    builder.ssh(f"echo '{STALL}' >/var/tmp/before-kernels")
    process = rig.gpurig.start(rig.gpurig.command("apply", hosts, "--yes", "--json"))
    wait_until(lambda: count() or process.poll() is not None, 600)
    assert count() == 1, process.communicate()
    return process, count


def attach(rig, hosts, builder):
    process = rig.gpurig.start(rig.gpurig.command("apply", hosts, "--yes", "--json"))
    while not re.search(r": \d+ (of \d+ )?actions", line := process.stderr.readline()):
        assert line, process.stdout.read()
    builder.ssh("rm /var/tmp/before-kernels")
    return rig.gpurig.finish(process)


def test_four_hosts_cause_one_build(rig):
    rig.stack()
    plan, applied = rig.gpurig.plan(FOUR), rig.gpurig.apply(FOUR)
    assert changes(plan) == changes(applied)
    assert rig.compilations() == [1, 0, 0, 0]
    assert {imported(host) for host in rig.hosts} == {"610,750,860 avx avx2 91002"}


def test_a_fifth_fresh_host_causes_none(rig):
    (fifth,) = rig.start(TURING)
    rig.stack()
    assert builders(rig.gpurig.apply("gpu5")) == []
    assert rig.compilations() == [1, 0, 0, 0, 0]
    assert imported(fifth) == "610,750,860 avx avx2 91002"


def test_a_changed_flag_causes_one_more_though_the_controller_is_killed(rig):
    rig.stack('flags = ["--copt=-O1"]')
    process, count = stalled(rig, FOUR, rig.hosts[0])
    process.kill()
    process.communicate()
    # In another order, so only the running job says who builds.
    assert builders(attach(rig, "gpu4,gpu3,gpu2,gpu1", rig.hosts[0])) == ["gpu1"]
    assert count() == 1


def test_a_changed_cudnn_causes_one_more_on_the_named_builder_though_its_connection_is_cut(rig):
    rig.stack('flags = ["--copt=-O1"]', 'builder = "gpu3"', cudnn="9.9.0")
    process, count = stalled(rig, FOUR, rig.hosts[2])
    rig.hosts[2].ssh("pkill -KILL -f '^sshd(-session)?: ops'")
    cut = rig.gpurig.finish(process, 1).hosts
    assert cut["gpu3"]["status"] == "unreachable" and "gpu3 was to build" in cut["gpu1"]["error"]
    assert builders(attach(rig, FOUR, rig.hosts[2])) == ["gpu3"]
    assert count() == 1
    assert {imported(host) for host in rig.hosts} == {"610,750,860 avx avx2 90900"}


def test_a_named_builder_needs_no_card_and_an_unreachable_host_holds_nobody_up(rig):
    rig.hosts[0].pretend()
    rig.stack('flags = ["--copt=-O2"]', 'builder = "gpu1"', cudnn="9.9.0")
    applied = rig.gpurig.apply(f"gpu2,{rig.hosts[0].address}:1,gpu1", status=1)
    assert (builders(applied), imported(rig.hosts[1])) == (["gpu1"], "610 avx avx2 90900")
    rig.hosts[1].pretend(gpus=[PASCAL, "1db4"])
    assert builders(rig.gpurig.apply("gpu1,gpu2")) == ["gpu1"]
    assert imported(rig.hosts[1]) == "610,700 avx avx2 90900"
    rig.hosts[0].pretend(gpus=[AMPERE])


def test_a_new_environment_joins_the_build_that_runs_for_another(rig):
    rig.stack('flags = ["--action_env=TWO=1"]', cudnn="9.9.0")
    process, count = stalled(rig, "gpu1", rig.hosts[0])
    process.kill()
    process.communicate()
    start, _, env = rig.gpurig.file.read_text().partition("[env.tuned]")
    rig.gpurig.stack(f"{start}[env.first]{env.replace('tuned', 'first')}[env.tuned]{env}")
    assert ("install", WHEELS.replace("tuned", "first")) in attach(rig, "gpu1", rig.hosts[0]).changes
    assert count() == 1


def test_under_the_plain_pyinfra_command_hosts_that_are_alike_take_turns(rig):
    rig.stack('flags = ["--action_env=PLAIN=1"]', cudnn="9.9.0")
    count = Counter(rig)
    pyinfra(rig.gpurig, inventory(rig.gpurig, ["gpu1", "gpu4"]), CHECKOUT / "deploys/environments.py", "-y")
    assert count() == 1
    assert changes(rig.gpurig.plan("gpu1,gpu4")) == {"gpu1": [], "gpu4": []}


@pytest.mark.parametrize("how", ["cancel", "kill"])
def test_an_ended_build_leaves_no_process_and_resumes_from_its_cache(rig, how):
    host = rig.hosts[0]
    rig.stack(f'flags = ["--action_env=ENDED_BY={how}"]', cudnn="9.9.0")
    host.write("/var/tmp/before-middle", "sleep 4")
    process, _ = stalled(rig, "gpu1", host)
    early, fetches = host.read("/var/tmp/compiled").count("early"), len(rig.mirror.requests)
    if how == "cancel":
        ask(rig.gpurig, "cancel")
    else:
        host.ssh("systemctl kill -s KILL 'run-*.scope'")
    assert {"cancel": "gpurig cancel", "kill": "was killed"}[how] in rig.gpurig.finish(process, 1).host[
        "error"
    ]
    assert host.ssh("pgrep -l 'java|bazel|hook|process-wrapper'", check=False).stdout == ""
    host.ssh("rm /var/tmp/before-*")
    rig.gpurig.apply()
    assert (host.read("/var/tmp/compiled").count("early"), len(rig.mirror.requests)) == (early, fetches)


def test_a_second_builder_gets_its_actions_from_an_http_cache(rig):
    first, server, second = rig.hosts[0], rig.hosts[1], rig.hosts[3]
    server.ssh(
        "systemctl mask nginx && apt-get -qq update && apt-get -qq -y --no-install-recommends install nginx-light"
    )
    server.write("/etc/cache.conf", NGINX.format(address=server.address))
    server.write("/etc/cache.users", 'me:{PLAIN}hunter2 "x\n')
    server.ssh("install -d -o www-data /srv/cache && nginx -c /etc/cache.conf 2>/var/log/cache.log")
    builds = f'remote_cache = "http://me:hunter2%20%22x@{server.address}:8080"'
    secret = "hunter2|" + base64.b64encode(b'me:hunter2 "x').decode()

    rig.stack('flags = ["--action_env=CACHED=1"]', builds, cudnn="9.9.0")
    process, count = stalled(rig, "gpu1", first)
    assert not re.search(secret, first.ssh("ps -eww -o args"))
    first.ssh("rm /var/tmp/before-kernels")
    said = rig.gpurig.finish(process)
    assert not re.search(secret, said.stdout + said.stderr)
    assert first.ssh(f"grep -rlE '{secret}' /usr/local/var/gpurig /var/lib/gpurig; true") == ""

    rig.forget_wheels()
    assert builders(rig.gpurig.apply("gpu4")) == ["gpu4"]
    assert re.search(r"processes: 3 remote cache hit", second.read(LOG))
    assert (count(), imported(second)) == (1, "860 avx avx2 90900")

    # Bazel itself sees no difference between two cuDNNs at one path.
    rig.stack('flags = ["--action_env=CACHED=1"]', builds)
    rig.gpurig.apply("gpu4")
    assert (count(), imported(second)) == (2, "860 avx avx2 91002")


def test_bazel_takes_the_options_for_remote_execution(rig):
    builds = (
        f'remote_executor = "grpc://{rig.hosts[0].address}:1"\nremote_instance = "main"\n'
        'remote_properties = { pool = "gpu" }\nremote_headers = { x-api-key = { env = "KEY" } }'
    )
    rig.stack('flags = ["--copt=-O3", "--remote_retries=0"]', builds)
    assert "$KEY" in rig.gpurig.plan("gpu4", status=2).host["error"]
    error = rig.gpurig.apply("gpu4", status=1, KEY="hunter2").host["error"]
    assert "Failed to query remote execution capabilities" in error and "hunter2" not in error


def test_field_case_20_a_dependency_that_changed_upstream(rig):
    host, original = rig.hosts[3], standins.tar({"BUILD": 'exports_files(["BUILD"])'})
    url, sha256 = rig.mirror.put("dependency.tar.gz", original)
    rule = 'load("@bazel_tools//tools/build_defs/repo:http.bzl", "http_archive")\n'
    (rig.gpurig.folder / "needs.patch").write_text(
        '--- a/WORKSPACE\n+++ b/WORKSPACE\n@@ -2,1 +2,3 @@\n workspace(name = "org_tensorflow")\n'
        f'+{rule}+http_archive(name = "dependency", url = "{url}", sha256 = "{sha256}")\n'
    )
    table = 'patches = ["needs.patch"]\nflags = ["--noexperimental_repository_disable_download", "@dependency//:BUILD"]'
    rig.mirror.put("dependency.tar.gz", standins.tar({"BUILD": "# changed"}))
    rig.stack(table)
    error = rig.gpurig.apply("gpu4", status=1).host["error"]
    assert "builds.dependencies" in error and sha256 in error

    (rig.gpurig.folder / "my-copy").write_bytes(original)
    rig.stack(table, 'dependencies = ["my-copy"]')
    rig.gpurig.apply("gpu4")

    # With Bazel's output and the wheel gone, the kept dependency still needs no network.
    host.ssh(f"rm -r {WHEELS} {BUILD}/output")
    rig.forget_wheels()
    rig.stack(table)
    requests = len(rig.mirror.requests)
    assert builders(rig.gpurig.apply("gpu4")) == ["gpu4"]
    assert len(rig.mirror.requests) == requests


def test_a_lock_holds_on_a_host_that_never_builds(rig):
    archive = rig.gpurig.folder / "source.tgz"
    subprocess.run(["tar", "-czf", archive, "--exclude=.git", "source"], cwd=rig.gpurig.folder, check=True)
    rig.stack('archive = "source.tgz"\nfeatures = { xla = false, gcp = false }')
    rig.gpurig.apply("gpu4,gpu5")
    assert "with_xla_support=false" in rig.lab.hosts[4].read(f"{WHEELS}/configured.bazelrc")
    rig.gpurig.run("lock", "gpu4,gpu5")
    assert changes(rig.gpurig.plan("gpu4,gpu5")) == {"gpu4": [], "gpu5": []}
    rig.lab.hosts[4].ssh(f"rm -r {WHEELS} /usr/local/envs/tuned")
    assert builders(rig.gpurig.repairs("gpu5")) == []
