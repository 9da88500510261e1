"""Bad arguments, as the real command answers them. No host is contacted."""

import json
import os
import subprocess

import pytest

from tests.lab.cli import BIN


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["plan", "@local", "absent.toml"], "The built-in stacks are: "),
        (["plan", "stack.toml", "gpu1"], "The hosts come first"),
        (["plan", "absent.py", "demo"], "no such inventory file"),
        (["plan", "user@127.0.0.1:99999", "demo"], "neither a file nor a host"),
        (["plan", "--", "-oProxyCommand=x", "demo"], "neither a file nor a host"),
        (["plan", "@nonsense", "demo"], "Invalid connector"),
        (["plan", ",", "demo"], "names no hosts"),
        (["plan", "@local", "demo", "--limit", "x"], "no host or group has that name"),
        (["plan", "@local", "demo", "--ssh-config", "absent"], "no such file"),
        (["plan", "broken.py", "demo"], "broken.py: NameError"),
    ],
)
def test_bad_input_exits_with_2_and_json_stays_json(tmp_path, arguments, cause):
    (tmp_path / "broken.py").write_text("hosts = [oops]")
    command = [BIN / "gpurig", arguments[0], "--json", *arguments[1:]]
    result = subprocess.run(command, cwd=tmp_path, env={"HOME": tmp_path}, capture_output=True, text=True)
    assert result.returncode == 2
    assert cause in result.stderr
    assert json.loads(result.stdout)["hosts"] == []


@pytest.mark.parametrize(
    ("used", "spared"),
    [
        ("gpurig.cli.main", "pyinfra paramiko pydantic rich jinja2 gevent"),
        ("gpurig.api, gpurig.deploys", "gpurig.deploys.builds gpurig.checks rattler rich"),
    ],
)
def test_start_up_loads_nothing_heavy_before_it_is_needed(used, spared):
    program = f"import sys, {used}; print(*sys.modules)"
    loaded = subprocess.run(
        [BIN / "python", "-c", program], capture_output=True, text=True, check=True
    ).stdout
    assert not set(spared.split()) & set(loaded.split())


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("ap", "apply"),
        ("apply @l", "@local"),
        ("apply gpu1 py", "py.toml pytorch pytorch-mac"),
        ("plan --re", "--reboot"),
    ],
)
def test_bash_completes(tmp_path, typed, offered):
    (tmp_path / "py.toml").touch()
    script = f"""eval "$(gpurig completion bash)"; COMP_WORDS=(gpurig {typed}); COMP_CWORD={len(typed.split())}
        _gpurig_completion gpurig; echo "${{COMPREPLY[*]}}" """
    environment = os.environ | {"PATH": f"{BIN}:{os.defpath}"}
    assert (
        subprocess.check_output(["bash", "-c", script], cwd=tmp_path, env=environment, text=True)
        == f"{offered}\n"
    )
