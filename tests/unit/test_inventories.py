"""Inventories are read in a process of their own, because pyinfra's reader patches gevent in."""

import json
import subprocess

import pytest

from tests.lab.cli import BIN, CHECKOUT

PROGRAM = """
import json, sys
from gpurig import api
from gpurig.engine import inventory
hosts = inventory.select(inventory.load(sys.argv[1]), tuple(sys.argv[2:]))
print(json.dumps({h.name: {k: v for k, v in h.data.dict().items() if k != "gpurig"} | {"layers": inventory.stack_layers(h)} for h in hosts}))
"""


def read(hosts, *limits, **variables):
    environment = {"PATH": "/usr/bin:/bin", "LC_ALL": "C.UTF-8"} | variables
    result = subprocess.run(
        [BIN / "python", "-c", PROGRAM, hosts, *limits], env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_a_list_too_long_to_be_a_file_name():
    assert len(read(",".join(f"gpu{number}" for number in range(200)))) == 200


def test_a_list_of_hosts():
    assert read("ops@a:22, [::1]:2200,fe80::1,me@corp@b,ops@a:22") == {
        "ops@a:22": {"ssh_hostname": "a", "ssh_user": "ops", "ssh_port": 22, "layers": []},
        "[::1]:2200": {"ssh_hostname": "::1", "ssh_port": 2200, "layers": []},
        "fe80::1": {"ssh_hostname": "fe80::1", "layers": []},
        "me@corp@b": {"ssh_hostname": "b", "ssh_user": "me@corp", "layers": []},
    }


@pytest.mark.parametrize(
    ("name", "limits", "expected"),
    [
        (
            "gpu_servers.py",
            ["legacy"],
            {"k80.example.org": {"ssh_user": "ops", "layers": [{"driver": {"version": "470"}}]}},
        ),
        (
            "lab_workstations.ini",
            ["work*,!ws0[1-3]*"],
            {"ws04.example.org": {"ssh_user": "admin", "layers": [{"profile": {"everyone": True}}]}},
        ),
    ],
)
def test_the_examples_also_with_a_byte_order_mark_and_crlf(tmp_path, name, limits, expected):
    clean = CHECKOUT / "inventories" / name
    (tmp_path / name).write_bytes("\ufeff# café\n".encode() + clean.read_bytes().replace(b"\n", b"\r\n"))
    assert read(clean, *limits) == read(tmp_path / name, *limits) == expected


def test_ansibles_group_vars(tmp_path):
    (tmp_path / "group_vars").mkdir()
    (tmp_path / "group_vars/lab.yml").write_text("ansible_port: 2200\ngpurig: {prefix: /opt}")
    (tmp_path / "hosts").write_text("[lab:children]\nroom\n[room]\na ansible_host=127.0.0.9")
    assert read(tmp_path / "hosts", "lab") == {
        "a": {"ssh_hostname": "127.0.0.9", "ssh_port": 2200, "layers": [{"prefix": "/opt"}]}
    }


def test_a_rebuilt_vagrant_machine_does_not_meet_its_old_host_key(tmp_path):
    vagrant = tmp_path / "vagrant"
    vagrant.write_text(
        "#!/bin/sh\n[ $1 = status ] && echo 1,vm,state,running || printf 'Host vm\\n HostName 127.0.0.1\\n Port 2200\\n'"
    )
    vagrant.chmod(0o755)
    machine = read(CHECKOUT / "inventories/vagrant_machines.py", PATH=f"{tmp_path}:/usr/bin:/bin")[
        "@vagrant/vm"
    ]
    assert (machine["ssh_port"], machine["ssh_known_hosts_file"]) == (2200, "/dev/null")
    assert machine["layers"][-1] == {"gpus": ["Tesla T4"]}


def test_ansibles_templates_patterns_and_hosts_of_other_kinds(tmp_path):
    groups = "[gpu]\nn[1:3]\nwin ansible_connection=winrm\n[old]\nn[2:4]\n"
    (tmp_path / "hosts.ini").write_text(groups + '[gpu:vars]\nansible_become_password="{{ vault_sudo }}"\n')
    (tmp_path / "host_vars").mkdir()
    for name in ("n1", "n2", "n3", "win"):
        (tmp_path / f"host_vars/{name}.yml").write_text(f"vault_sudo: of {name}\n")
    ((name, data),) = read(tmp_path / "hosts.ini", "gpu:&old:!n3").items()
    assert (name, data["_sudo_password"]) == ("n2", "of n2")
    assert "ansible_connection is winrm" in read(tmp_path / "hosts.ini", "win")["win"]["gpurig_unusable"]
