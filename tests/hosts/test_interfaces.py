"""The same deploys under the plain `pyinfra` command, inside someone's own deploy, and from Python."""

import json

from tests.lab.cli import BIN, CHECKOUT
from tests.lab.hosts import PASSWORD


def pyinfra(gpurig, hosts, *arguments, status=0):
    data = ["--data", f"ssh_config_file={gpurig.lab.ssh_config}", "--data", f"stack={gpurig.file}"]
    return gpurig.finish(gpurig.start([BIN / "pyinfra", hosts, *arguments, *data]), status)


def inventory(gpurig, hosts):
    (gpurig.folder / "inventory.py").write_text(f"hosts = {hosts!r}")
    return "inventory.py"


def test_the_deploy_files_together_converge_a_host(host, gpurig):
    gpurig.small_stack()
    hosts = inventory(gpurig, ["gpu1"])
    before = host.snapshot()
    pyinfra(gpurig, hosts, CHECKOUT / "deploys/everything.py", "--dry")
    assert host.snapshot() == before

    parts = ("driver", "cuda", "cudnn", "bazel", "profile", "tensorflow", "environments")
    pyinfra(gpurig, hosts, *(CHECKOUT / f"deploys/{part}.py" for part in parts), "-y")
    gpurig.converged()

    execs = host.execs()
    assert (
        "Success"
        not in pyinfra(gpurig, hosts, CHECKOUT / "deploys/everything.py", "-y").stderr.split("Results")[0]
    )
    assert host.execs() == execs + 1


def test_inside_someones_own_deploy(host, gpurig):
    gpurig.small_stack(after='[profile]\nusers = ["newcomer"]')
    (gpurig.folder / "mine.py").write_text(
        "from pyinfra.operations import server\n"
        "from gpurig import deploys\n"
        "deploys.cuda('stack.toml')\n"
        "server.user(user='newcomer', shell='/bin/bash', create_home=True, _sudo=True)\n"
        "deploys.profile('stack.toml')\n"
    )
    pyinfra(gpurig, inventory(gpurig, [("gpu1", {"_sudo_password": PASSWORD})]), "mine.py", "-y")
    assert "release 10.2" in host.ssh("nvcc -V", "newcomer")


def test_under_pyinfra_one_hosts_failure_spares_the_other(lab, gpurig):
    lab.start(), lab.start()
    gpurig.small_stack()
    hosts = inventory(gpurig, [("gpu1", {"gpurig": {"prefx": "/opt"}}), "gpu2"])
    assert (
        "Did you mean prefix?"
        in pyinfra(gpurig, hosts, CHECKOUT / "deploys/everything.py", "-y", status=1).stderr
    )
    gpurig.converged("gpu2")


def test_under_pyinfra_a_change_that_does_not_hold_fails_the_host(host, gpurig):
    gpurig.small_stack()
    # ldconfig runs after the link is made, and stands for anything else that changes the host meanwhile.
    host.write(
        "/usr/local/bin/ldconfig",
        '#!/bin/sh\n[ "$1" = -p ] || rm -f /usr/local/cuda\nexec /sbin/ldconfig "$@"\n',
    )
    host.path("/usr/local/bin/ldconfig").chmod(0o755)
    outcome = pyinfra(gpurig, inventory(gpurig, ["gpu1"]), CHECKOUT / "deploys/cuda.py", "-y", status=1)
    assert "/usr/local/cuda was changed, yet still differs" in outcome.stderr


def test_the_python_api(host, gpurig):
    gpurig.small_stack()
    program = (
        "from gpurig import api\n"
        f"where = dict(hosts='gpu1', stack='stack.toml', ssh_config='{gpurig.lab.ssh_config}')\n"
        "import json\n"
        "print(json.dumps([step(**where).hosts[0].status for step in (api.plan, api.apply, api.plan)]))"
    )
    assert json.loads(gpurig.finish(gpurig.start([BIN / "python", "-c", program])).stdout) == [
        "changed",
        "changed",
        "ok",
    ]
