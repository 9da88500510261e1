"""Oversized input is refused with a message, under limits on memory and CPU time that expanding it would exceed."""

import subprocess

import pytest

from gpurig.engine.inventory_limits import check_inventory_size
from gpurig.errors import InputError
from gpurig.stack import loader
from tests.lab.cli import BIN

ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
INCLUDING = "[env.a]\nrequirements = ['0.txt']"
STACKS = {
    "60,000 unknown keys": ({"stack.toml": "".join(f"k{n} = 1\n" for n in range(60_000))}, "10,000 values"),
    "9,000 unknown keys": (
        {"stack.toml": "".join(f"k{n} = 1\n" for n in range(9000))},
        "8,980 more problems",
    ),
    "long dotted keys": (
        {"stack.toml": "".join(f"k{n}{'.a' * 900} = 1\n" for n in range(500))},
        "limit of 32",
    ),
    "a long integer": ({"stack.toml": f"prefix = {'1' * 5000}"}, "not valid TOML"),
    "files that each include the next twice": (
        {"stack.toml": INCLUDING, "30.txt": ""} | {f"{n}.txt": f"-r {n + 1}.txt\n" * 2 for n in range(30)},
        "limit of 1,000 files",
    ),
    "a chain of files": (
        {"stack.toml": INCLUDING} | {f"{n}.txt": f"-r {n + 1}.txt" for n in range(40)},
        "limit of 32 levels",
    ),
    "environments that share a long file": (
        {
            "stack.toml": "".join(INCLUDING.replace(".a]", f".e{n}]") + "\n" for n in range(900)),
            "0.txt": "a\n" * 3000,
        },
        "limit of 10,000 requirements",
    ),
}
INVENTORIES = {
    "nested aliases": (
        {
            "hosts.yml": "all:\n  hosts: {a: }\n  vars:\n"
            + "".join(f"    {line}\n" for line in ALIASES.splitlines())
        },
        "200,000 values",
    ),
    "nested aliases in group_vars": ({"hosts.ini": "a", "group_vars/all.yml": ALIASES}, "200,000 values"),
    "a cyclic alias": ({"hosts.yml": "all: &all\n  children: {a: *all}"}, "200,000 values"),
    "deep nesting": ({"hosts.yml": "- " * 500_000}, "limit of 128 levels"),
    "a range": ({"hosts.ini": "[gpu]\nn[1:100000000] ansible_port=22"}, "10,000 hosts"),
    "a product of ranges": ({"hosts": "r[0:999]n[a:z][0:999]"}, "10,000 hosts"),
    "a range in YAML": ({"hosts.yml": "all: {hosts: {'n[1:100000000]': }}"}, "10,000 hosts"),
    "a cyclic table": (
        {"hosts.py": "_t = {}\n_t['env'] = _t\nall = [('a', {'gpurig': _t})]"},
        "limit of 32 levels",
    ),
}


def run_limited(directory, files, *arguments):
    for name, text in files.items():
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).write_text(text)
    # The CPU limit only ends a regression, and is far above what a refusal takes.
    command = ["prlimit", "--as=2000000000", "--cpu=20", BIN / "gpurig", *arguments]
    result = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    assert (result.returncode, result.stderr[:7]) == (2, "error: "), result.stderr[-500:]
    assert len(result.stderr) < 10_000
    return result.stderr


@pytest.mark.parametrize(("files", "expected"), STACKS.values(), ids=STACKS)
def test_an_oversized_stack_is_refused(tmp_path, files, expected):
    assert expected in run_limited(tmp_path, files, "resolve", "stack.toml")


@pytest.mark.parametrize(("files", "expected"), INVENTORIES.values(), ids=INVENTORIES)
def test_an_oversized_inventory_is_refused(tmp_path, files, expected):
    (tmp_path / "ssh_config").write_text("ProxyCommand false")
    arguments = ["plan", next(iter(files)), "demo", "--ssh-config", "ssh_config"]
    assert expected in run_limited(tmp_path, files, *arguments)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "hosts.ini",
            "# n[1:99999]\n[a]\nn[1:20000:2] ports=[1:65535]\n[b]\nn[1:20000:2]\n[b:vars]\nx=[1:65535]",
        ),
        (
            "hosts.yml",
            "all:\n  vars: &shared {ports: '[1:65535]'}\n  hosts:\n    n[1:9999]: *shared\n    '[::1]:22':",
        ),
    ],
)
def test_an_inventory_of_10_000_hosts_is_accepted_and_one_more_is_not(tmp_path, name, text):
    check_inventory_size(tmp_path / name, text)
    with pytest.raises(InputError, match="10,000 hosts"):
        check_inventory_size(
            tmp_path / name, text.replace("1:20000", "0:20000").replace("1:9999]", "0:9999]")
        )


def test_a_file_that_is_included_twice_is_listed_twice(tmp_path):
    """The list is an input of the environment's key, so dropping the duplicate would reinstall it."""
    (tmp_path / "0.txt").write_text("-r 1.txt\nsix \\\n  >=1 # note\n-r 1.txt")
    (tmp_path / "1.txt").write_text("idna")
    (tmp_path / "stack.toml").write_text(INCLUDING)
    assert loader.load(tmp_path / "stack.toml").env["a"].packages == ("idna", "six >=1", "idna")
