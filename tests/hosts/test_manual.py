"""The manual's commands and programs, run as they are printed, on a small stack."""

import re
import shlex
import shutil
import subprocess

import pytest

from tests.lab import gpus, standins
from tests.lab.cli import BIN, CHECKOUT

PAGES = sorted([*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/*.md")])
# Each of these needs more than a host, and has a test of its own: test_installed, test_rolling and test_vagrant.
ELSEWHERE = ("make ", "sudo srun ", "vagrant ", "pytest ", "gpurig apply @vagrant ")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)


def commands(page):
    lines = [line for block in blocks(page, "sh") for line in block.splitlines()]
    return [shlex.split(line, comments=True) for line in lines if not line.startswith(ELSEWHERE)]


@pytest.fixture
def run(lab, gpurig):
    """Runs a command in a folder with the files that the manual speaks of, and answers yes."""
    first, second = lab.start(), lab.start()
    for host in (first, second):
        gpus.give_gpus(host, "Tesla T4")
    lab.configure(f"Host twin old-workstation\nHostName {second.address}")
    gpurig.stack(
        'cuda = { version = "12.2", archive = "toolkit", compiler = false, cudnn = { version = "8.9.7", archive = "cudnn" } }',
        toolkit=gpus.emulating_toolkit("12.2"),
        cudnn=standins.cudnn("8.9.7"),
    )
    config = str(lab.ssh_config)
    (gpurig.folder / "inventory.py").write_text(f"training = (['gpu1'], {{'ssh_config_file': {config!r}}})")
    (gpurig.folder / "inventory.ini").write_text("[training]\ngpu1\n")
    shutil.copytree(CHECKOUT / "deploys", gpurig.folder / "deploys")
    # ssh takes its home from the account, so it can be given another configuration only in this way.
    (ssh := gpurig.folder / "ssh").write_text(f'#!/bin/sh\nexec {shutil.which("ssh")} -F {config} "$@"')
    ssh.chmod(0o755)
    gpurig.environment["PATH"] = f"{gpurig.folder}:{BIN}:{gpurig.environment['PATH']}"

    def run(*words):
        process = gpurig.start([*words, *["-y"] * (words[0] == "pyinfra")], stdin=subprocess.PIPE)
        return gpurig.finish(process, typed="y\n")

    return run


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=lambda page: page.stem)
def test_a_pages_commands_succeed_in_their_order(page, run, gpurig):
    if page.stem == "checks":
        gpurig.apply()
    for words in commands(page):
        run(*words)


def test_the_programs_run(run, gpurig, lab):
    programs = [block for page in PAGES for block in blocks(page, "python") if "import" in block]
    assert len(programs) == 3
    for program in programs:
        (gpurig.folder / "program.py").write_text(program)
        run(*(["python"] if "import api" in program else ["pyinfra", "inventory.py"]), "program.py")
    assert lab.hosts[0].read("/usr/local/etc/toolkits.txt") == "/usr/local/cuda-12.2\n"
    gpurig.converged()


def test_the_catalog_row_of_the_architecture_guide_is_a_release(gpurig):
    (gpurig.folder / "cuda.csv").write_text(blocks(CHECKOUT / "docs/architecture.md", "csv")[0])
    gpurig.stack('cuda.version = "13.9"')
    resolving = gpurig.start([BIN / "gpurig", "resolve", "stack.toml"], GPURIG_CATALOG=".")
    assert "13.9.0" in gpurig.finish(resolving).stdout


@pytest.mark.parametrize(
    ("shell", "script"),
    [
        ("fish", "source /opt/completion; complete"),
        ("zsh", "autoload -U compinit; compinit -u; source /opt/completion; echo $_comps[gpurig]"),
    ],
)
def test_other_shells_take_the_completion_script(host, gpurig, shell, script):
    host.write("/opt/completion", gpurig.finish(gpurig.start([BIN / "gpurig", "completion", shell])).stdout)
    host.ssh("ln -s /bin/true /usr/local/bin/gpurig")
    assert "_gpurig_completion" in host.ssh(shlex.join([shell, "-c", script]), "guest")
