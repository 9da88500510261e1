"""A lock makes a rebuilt machine the same."""

import json
import re

import pytest

from tests.lab import gpus, hand_built, standins
from tests.lab.looking import look

STACK = """
[[cuda]]
version = "12"
source = "conda-forge"
components = ["cuda-cudart"]

[env.new]
python = "3.12"
packages = ["{new}"]

[env.old]
python = "3.6"
packages = ["{old}"]
"""
VERSIONS = "ls /usr/local/cuda-*/conda-meta; for env in new old; do /usr/local/envs/$env/bin/pip freeze; done"


@pytest.mark.slow
def test_a_fresh_host_gets_the_locked_versions_though_newer_ones_exist(lab, gpurig):
    first, rebuilt = lab.start(), lab.start()
    # What was newest once: older versions are installed first, and then only kept.
    gpurig.stack(STACK.format(new="idna==3.6", old="six==1.12.0").replace('"12"', '"12.4"'))
    assert "Run `gpurig apply` first" in gpurig.run("lock", "gpu1", "--json", status=1).host["error"]
    gpurig.apply()
    gpurig.stack(STACK.format(new="idna", old="six"))
    gpurig.apply()

    before = first.snapshot()
    gpurig.run("lock", "gpu1")
    assert first.snapshot() == before
    gpurig.converged()
    lock = gpurig.folder / "stack.lock"
    assert "://" not in lock.read_text()

    gpurig.apply("gpu2")
    assert rebuilt.ssh(VERSIONS) == first.ssh(VERSIONS)
    assert {"idna==3.6", "six==1.12.0"} <= set(rebuilt.ssh(VERSIONS).split())
    assert rebuilt.ssh("readlink /usr/local/cuda") == "/usr/local/cuda-12.4\n"

    rebuilt.ssh("rm -r /usr/local/envs/*")
    honest = lock.read_text()
    for package, env in (("idna", "new"), ("six", "old")):
        lock.write_text(re.sub(rf'({package}==[\d.]+) --hash[^"]*', rf"\1 --hash=sha256:{'0' * 64}", honest))
        assert "hash" in gpurig.apply("gpu2", status=1).host["error"].lower()
        assert not rebuilt.path(f"/usr/local/envs/{env}").exists()


@pytest.mark.slow
def test_locking_before_the_first_apply_and_moving_a_host_to_the_lock(lab, gpurig):
    host = lab.start()
    gpurig.stack('[env.a]\npython = "3.12"\npackages = ["idna"]')
    gpurig.run("lock", "gpu1")
    assert not host.path("/usr/local/envs").exists()
    gpurig.apply()

    lock = json.loads((gpurig.folder / "stack.lock").read_text())
    (pin,) = lock["machines"][0]["pins"]["envs/a"]["requirements"]
    assert host.ssh("/usr/local/envs/a/bin/pip freeze").strip() == pin.split()[0]
    lock["machines"][0]["pins"]["envs/a"]["requirements"] = ["idna==3.6"]
    (gpurig.folder / "stack.lock").write_text(json.dumps(lock))
    assert "not what the lock pins" in str(gpurig.repairs().host["changes"])
    assert host.ssh("/usr/local/envs/a/bin/pip freeze") == "idna==3.6\n"


def test_a_lock_holds_no_credentials_and_refuses_what_it_does_not_cover(host, gpurig, mirror):
    def publish(nvcc):
        standins.publish_redist(mirror, "12.9.1", {"cuda_nvcc": {"bin/nvcc": nvcc}})

    wheel, _ = mirror.put("w-1.0-py3-none-linux_x86_64.whl", standins.wheel("w", {"w.py": ""}))
    stack = f'mirrors.nvidia = "{mirror.url}"\n[[cuda]]\nversion = "12.9.1"\n[env.a]\npython = "3.12"\npackages = ["w @ {wheel}"]\n'
    gpurig.stack(stack := stack.replace("://", "://me:hunter2@"))
    publish(standins.nvcc("12.9"))
    gpurig.run("lock", "gpu1")
    assert "hunter2" not in (gpurig.folder / "stack.lock").read_text()

    publish(standins.nvcc("12.9") + "# changed upstream\n")
    assert "not those in the lock" in gpurig.apply(status=2).host["error"]
    publish(standins.nvcc("12.9"))
    gpurig.apply()
    assert all(credentials for path, _, credentials in mirror.requests)
    assert host.ssh("grep -rl hunter2 /usr/local /var/lib/gpurig; true") == ""

    gpurig.stack(stack.replace("3.12", "3.11"))
    assert "was made for another stack" in gpurig.apply(status=2).host["error"]
    gpurig.stack(stack)
    host.pretend(gpus=["20b0"])
    assert "covers no machine with this one's cards" in gpurig.apply(status=2).host["error"]


def test_a_workstation_is_rebuilt_from_adopt_and_a_lock(lab, gpurig, mirror):
    old, new = lab.start(), lab.start()
    hand_built.build(old)
    gpus.give_gpus(new, "Tesla T4")
    old.ssh(f"rm -r {hand_built.SITE}/fast_ops* {hand_built.CUDA}/*/*cudnn*; ldconfig")
    standins.publish_redist(mirror, "12.2.2", {"cuda_nvcc": {"bin/nvcc": standins.nvcc("12.2")}})
    _, sha256 = mirror.put("6.5.0/bazel-6.5.0-linux-x86_64", standins.bazel("6.5.0"))
    mirror.put("6.5.0/bazel-6.5.0-linux-x86_64.sha256", sha256.encode())
    adopted = look(gpurig, "adopt", "gpu1", status=0).stdout.replace("[[cuda]]", "[[cuda]]\ncompiler = false")
    gpurig.stack(f'{adopted}\n[mirrors]\nnvidia = "{mirror.url}"\nbazel = "{mirror.url}"')
    gpurig.run("lock", "gpu1")
    locked = (gpurig.folder / "stack.lock").read_text()
    assert sha256 in locked
    assert "six==1.16.0 --hash" in locked
    assert "install" not in {action for action, _ in gpurig.plan().changes}

    gpurig.repairs("gpu2")
    shown = new.ssh(
        "nvcc -V; bazel --version; /usr/local/envs/work/bin/python -c 'import six; print(six.__version__)'",
        "ops",
    )
    assert shown.endswith("V12.2.1\nbazel 6.5.0\n1.16.0\n")
