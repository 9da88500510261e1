"""Long work outlives the connection, and a host takes one apply at a time."""

import os
import shlex
import signal

import pytest

from gpurig.script import call, library
from tests.lab import standins
from tests.lab.hosts import wait_until
from tests.lab.jobs import ask, without_stack

PART = "usr/local/var/gpurig/cache/*.part"


@pytest.fixture
def stalled(host, gpurig, mirror):
    """An apply whose download has got half-way."""
    url, sha256 = mirror.put("toolkit.tgz", standins.toolkit("10.2", extra={"big": os.urandom(1 << 20)}))
    gpurig.stack(f'[[cuda]]\nversion = "10.2"\narchive = "{url}"\nsha256 = "{sha256}"')
    mirror.flowing.clear()
    process = gpurig.start(gpurig.command("apply", "gpu1", "--yes", "--json"), SUDO_USER="first")
    wait_until(lambda: any(part.stat().st_size > 400_000 for part in host.root.glob(PART)))
    yield process
    process.kill()
    process.communicate()


def attach(gpurig, mirror):
    process = gpurig.start(gpurig.command("apply", "gpu1", "--yes", "--json"))
    while not (line := process.stderr.readline()).endswith(": download\n"):
        assert line, process.stdout.read()
    mirror.flowing.set()
    gpurig.finish(process)
    gpurig.converged()


def test_a_killed_controller(stalled, gpurig, mirror):
    stalled.kill()
    attach(gpurig, mirror)
    assert len(mirror.requests) == 1


def test_ctrl_c_detaches(stalled, gpurig, mirror):
    os.killpg(stalled.pid, signal.SIGINT)
    assert "apply again to attach" in gpurig.finish(stalled, 130).stderr
    attach(gpurig, mirror)
    assert len(mirror.requests) == 1


def test_a_cut_connection_and_the_end_of_the_login(stalled, host, gpurig, mirror):
    host.ssh("pkill -KILL -f '^sshd(-session)?: ops'")
    assert gpurig.finish(stalled, 1).host["status"] == "unreachable"
    attach(gpurig, mirror)
    assert len(mirror.requests) == 1


def test_a_killed_job_is_reported_and_its_download_resumed(stalled, host, gpurig, mirror):
    host.ssh("systemctl kill -s KILL 'run-*.scope'")
    assert "the job was killed" in gpurig.finish(stalled, 1).host["error"]
    assert not host.path("/usr/local/cuda-10.2").exists()
    attach(gpurig, mirror)
    assert [start > 400_000 for _, start, _ in mirror.requests] == [False, True]


def test_a_second_apply_is_told_who_holds_the_host(stalled, gpurig, mirror):
    assert "Another apply is running here: first@" in gpurig.apply(status=1).host["error"]
    gpurig.plan()
    mirror.flowing.set()
    gpurig.finish(stalled)


def test_the_lock_of_a_vanished_controller_is_taken_over(stalled, host, gpurig, mirror):
    stalled.send_signal(signal.SIGSTOP)
    host.ssh("sleep 1; touch -d '3 minutes ago' /var/lib/gpurig/lock")
    attach(gpurig, mirror)
    assert len(mirror.requests) == 1


def test_logs_follows_a_job_to_its_end(stalled, gpurig, mirror):
    stalled.kill()
    assert ask(gpurig, "logs", "--no-follow", "--json").findings == ["job-running"]
    following = gpurig.start(without_stack(gpurig, "logs", "gpu1"))
    assert following.stdout.readline() == "gpu1 | gpurig-step: download\n"
    mirror.flowing.set()
    assert "write the receipt" in following.stdout.read()
    assert "has finished" in gpurig.finish(following).stderr
    assert ask(gpurig, "logs", "-n", "1", "--json").host["log"] == ["gpurig-step: write the receipt"]


def test_cancel_ends_a_job_and_the_next_apply_resumes_it(stalled, host, gpurig, mirror):
    assert ask(gpurig, "cancel", "--json").changes == [("cancel", "usr-local-cuda-10.2")]
    assert "ended by `gpurig cancel`" in gpurig.finish(stalled, 1).host["error"]
    assert host.ssh("pgrep curl", check=False).stdout == ""
    assert ask(gpurig, "cancel", "--json").findings == ["no-job"]
    assert "was cancelled" in ask(gpurig, "logs", status=1).stderr
    attach(gpurig, mirror)
    assert [start > 400_000 for _, start, _ in mirror.requests] == [False, True]


def test_the_job_of_a_user_without_root_is_found_and_its_daemons_end(host, gpurig):
    assert ask(gpurig, "logs", "--json", hosts="guest@gpu1").findings == ["no-job"]
    start_job(host, "guest", "/home/guest/my gpu/jobs", "(trap '' TERM; setsid sleep 601 8>&- &); sleep 602")
    wait_until(lambda: host.ssh("pgrep -c sleep", check=False).stdout == "2\n")
    assert ask(gpurig, "cancel", "--json", hosts="guest@gpu1").changes == [("cancel", "work")]
    assert host.ssh("pgrep sleep", check=False).stdout == ""


def test_a_job_past_no_cancel_is_left_running(host, gpurig):
    start_job(
        host,
        "root",
        "/var/lib/gpurig/jobs",
        "no_cancel; until [ -f /tmp/go ]; do sleep 0.2; done; echo whole",
    )
    wait_until(lambda: host.read("/var/lib/gpurig/jobs/work/log"))
    assert "could leave the host broken" in ask(gpurig, "cancel", "--json", status=1).host["error"]
    host.ssh("touch /tmp/go")
    assert ask(gpurig, "logs").stdout == "gpu1 | whole\n"


def start_job(host, user, jobs, script):
    program = f'library={shlex.quote(library("engine", "facts", "operations"))}; me={user}; eval "$library"; settle\n'
    host.write("/opt/start.sh", program + call("job_start", jobs, "work", "id", script))
    host.ssh("sh /opt/start.sh", user)
