"""The Python API validates its keywords before it connects. It runs in a subprocess, as it patches gevent in."""

import json
import subprocess

from tests.lab.cli import BIN

PROGRAM = """
import json, sys
from gpurig import api
from gpurig.errors import InputError

def get_result(expression):
    try:
        return [host.name for host in eval(expression).hosts]
    except InputError as error:
        return str(error)

hosts = dict(hosts="inventory.py", ssh_config="ssh_config")
both = dict(hosts, stack="stack.toml")
print(json.dumps({expression: get_result(expression) for expression in sys.argv[1:]}))
"""


def call_api(directory, *expressions):
    """Each connection attempt appends the host's name to the file `connected`, and fails."""
    (directory / "ssh_config").write_text(f"ProxyCommand sh -c 'echo %n >>{directory}/connected'")
    (directory / "inventory.py").write_text("training = ['t1']\nother = ['t', 'r']")
    (directory / "stack.toml").write_text("prefix = '/opt/gpu'")
    result = subprocess.run([BIN / "python", "-c", PROGRAM, *expressions], cwd=directory, capture_output=True)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_bad_keywords_raise_before_any_connection(tmp_path):
    expected = {
        "api.apply(**both, dry_run=True, limits=['x'])": "Unknown option dry_run, limits",
        "api.apply(**both, check=True)": "Unknown option check",
        "api.remove(**hosts, limits=['t'])": "Did you mean limit?",
        "api.doctor(**hosts, lookin=['/x'])": "Unknown option lookin",
        "api.apply(**both, reboot='no')": "expected True or False",
        "api.apply(**both, yes=False)": "pass `approve`",
        "api.apply(**both, limit=[])": "selects no hosts",
        "api.apply(**both, limit='')": "selects no hosts",
        "api.apply(**both, gpu=1)": "a list of strings",
    }
    results = call_api(tmp_path, *expected)
    assert {call: results[call] for call, text in expected.items() if text not in results[call]} == {}
    assert not (tmp_path / "connected").exists()


def test_a_string_limit_is_one_pattern(tmp_path):
    calls = [
        "api.plan(**both, limit='training', check=True)",
        "api.apply(**both, limit='training', yes=True)",
    ]
    assert list(call_api(tmp_path, *calls).values()) == [["t1"], ["t1"]]
    assert (tmp_path / "connected").read_text() == "t1\nt1\n"
