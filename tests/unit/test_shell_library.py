"""The shell library, under this machine's own sh."""

import re
import socket
import subprocess
from collections import Counter

import pytest

from gpurig.engine.shell import Answer, Shell
from tests.lab.cli import CHECKOUT


@pytest.fixture(params=["sh", "bash"])
def shell(request):
    near, far = socket.socketpair()
    started = []

    def start(script):
        command = ["sh", "-c", script.replace("exec sh", f"exec {request.param}")]
        started.append(subprocess.Popen(command, stdin=far, stdout=far, stderr=far))
        return near

    with near, far:
        yield Shell(start)
    started[0].wait()


def test_no_function_is_defined_twice():
    """They share one namespace on a host."""
    text = "".join(file.read_text() for file in CHECKOUT.glob("src/**/*.sh"))
    names = Counter(re.findall(r"(?m)^(\w+)\(\) ", text))
    assert len(names) > 100
    assert [name for name, count in names.items() if count > 1] == []


def test_scripts_that_run_side_by_side_answer_in_their_order(shell, tmp_path):
    # The second can end only once the last has run.
    waits = f"for _ in $(seq 500); do [ -e {tmp_path}/last ] || sleep 0.01; done; cat {tmp_path}/last"
    scripts = [
        "echo first",
        waits,
        "echo bad >&2; exit 3",
        f"echo last | tee {tmp_path}/new; mv {tmp_path}/new {tmp_path}/last",
    ]
    answers = shell.run_all([(script, shell.user) for script in scripts], together_from=1)
    assert answers == [Answer(0, "first\n"), Answer(0, "last\n"), Answer(3, "bad\n"), Answer(0, "last\n")]


def test_a_killed_script_does_not_get_its_neighbours_answer(shell):
    kills_its_parent = "read -r _ _ _ parent _ </proc/self/stat; kill -9 $parent"
    answers = shell.run_all([(kills_its_parent, shell.user), ("echo fine", shell.user)], together_from=0)
    assert answers[0].status != 0
    assert shell.run("echo next", shell.user) == Answer(0, "next\n")


def test_a_batch_of_changes_stops_at_the_first_failing_command(shell):
    scripts = ["echo one", "echo two; false; echo not this", "echo nor this", "echo nor that"]
    answers = shell.run_all([(script, shell.user) for script in scripts], until_failure=True)
    assert answers == [Answer(0, "one\n"), Answer(1, "two\n"), Answer(1, ""), Answer(1, "")]


@pytest.mark.parametrize(
    ("label", "path"),
    [
        ("CUDA 12.10.1 from NVIDIA", "cuda-12.10"),
        ("CUDA 8.0 from cuda.dmg", "CUDA-8.0"),
        ("Bazel 0.18.0 built from source", "lib/gpurig/bazel-0.18.0"),
        ("Python 3.6 from conda-forge", "lib/gpurig/python-3.6"),
        ("gcc 8 from conda-forge", "lib/gpurig/gcc-8"),
        ("Clang 18 from conda-forge", "lib/gpurig/clang-18"),
        ("pip and uv from conda-forge", "lib/gpurig/env-installers"),
        ("Python 3.6 environment paper", "envs/paper"),
        ("Python 3.6 environment paper-build", "lib/gpurig/build-python-paper"),
        ("Python 3.6 environment paper-build", "lib/gpurig/build-python-paper-pytorch"),
        ("Python 3.6 environment paper-build", "lib/gpurig/build-python-paper-torchvision"),
    ],
)
def test_a_receipt_of_release_0_2_speaks_for_its_tree_and_not_for_a_copy(shell, tmp_path, label, path):
    statuses = []
    for tree in (tmp_path / path, tmp_path / f"{path}-copy"):
        (tree / ".gpurig").mkdir(parents=True)
        (tree / ".gpurig/receipt").write_text(f"gpurig-receipt 1\nkey 0\nlabel {label}\nend\n")
        statuses.append(shell.run(f"is_managed_tree {tree}", shell.user).status)
    assert statuses == [0, 1]
