"""Reads an Ansible inventory with Ansible's own reader, and translates its connection variables."""

import json
import os
import re
import resource
import subprocess
import sys
import tempfile
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pyinfra.api import Inventory

from gpurig.engine.inventory_limits import check_inventory_size
from gpurig.errors import InputError
from gpurig.stack.limits import MAX_ANSIBLE_MEMORY_BYTES, MAX_ANSIBLE_SECONDS

_VARIABLES = {
    "ssh_hostname": ("ansible_host", "ansible_ssh_host"),
    "ssh_port": ("ansible_port", "ansible_ssh_port"),
    "ssh_user": ("ansible_user", "ansible_ssh_user"),
    "ssh_password": ("ansible_password", "ansible_ssh_pass", "ansible_ssh_password"),
    "ssh_key": ("ansible_ssh_private_key_file", "ansible_private_key_file"),
    "ssh_options": ("ansible_ssh_common_args", "ansible_ssh_extra_args"),
    "_sudo_password": ("ansible_become_password", "ansible_become_pass", "ansible_sudo_pass"),
    "gpurig": ("gpurig",),
}


def load(path: Path, text: str, overrides: dict[str, str]) -> Inventory:
    listing = _list(path, text)
    variables = listing.pop("_meta", {}).get("hostvars", {})

    @cache
    def members(group: str) -> list[str]:
        entry = listing.get(group, {})
        inherited = [*members(child) for child in entry.get("children", ())]
        return list(dict.fromkeys([*entry.get("hosts", ()), *inherited]))

    def named(name: str) -> str:
        return "@local" if variables.get(name, {}).get("ansible_connection") == "local" else name

    hosts = [
        (named(name), _data(path, name, variables.get(name, {}) | {"inventory_hostname": name}))
        for name in members("all")
    ]
    inventory = Inventory(([], {}), override_data=overrides)
    inventory.make_hosts_and_groups(hosts, {group: ([*map(named, members(group))], {}) for group in listing})
    return inventory


def _list(path: Path, text: str) -> dict[str, Any]:
    if not find_spec("ansible"):
        raise InputError(f"{path}: reading an Ansible inventory needs Ansible: pip install ansible-core")
    check_inventory_size(path, text)
    with tempfile.TemporaryDirectory() as folder:
        # Ansible would take a byte order mark for part of the first name, so it reads a clean copy.
        clean = Path(folder, path.stem + path.suffix.lower())
        clean.write_text(text, encoding="utf-8")
        command = ["-m", "ansible", "inventory", "-i", clean, "--playbook-dir", path.parent, "--list"]
        # Given both readers, Ansible takes a broken YAML file for an INI list of odd host names.
        readers = {".yml": "yaml", ".yaml": "yaml", ".ini": "ini"}.get(clean.suffix, "yaml,ini")
        settings = {
            "ANSIBLE_INVENTORY_UNPARSED_FAILED": "1",
            "ANSIBLE_INVENTORY_ENABLED": readers,
            "LC_ALL": "C.UTF-8",
        }
        ansible = subprocess.run(
            [sys.executable, *map(str, command)],
            env=os.environ | settings,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            preexec_fn=_limit_resources,
        )
    if ansible.returncode < 0 or "MemoryError" in ansible.stderr:
        raise InputError(
            f"{path}: Ansible did not read it within the limits of {MAX_ANSIBLE_SECONDS} s of CPU time and "
            f"{MAX_ANSIBLE_MEMORY_BYTES >> 20} MiB of memory."
        )
    if ansible.returncode:
        # Ansible quotes the offending line, which may hold a password; its headlines do not.
        said = [line for line in ansible.stderr.splitlines() if line.startswith(("[", "ERROR", "Origin"))]
        raise InputError(
            f"{path}: Ansible cannot read it:\n" + "\n".join(said).replace(str(clean), str(path))
        )
    listing: dict[str, Any] = json.loads(ansible.stdout)
    return listing


def _limit_resources() -> None:
    """Bound what `check_inventory_size` cannot see, such as a vault's content. Runs in Ansible's process."""
    limits = {resource.RLIMIT_CPU: MAX_ANSIBLE_SECONDS, resource.RLIMIT_AS: MAX_ANSIBLE_MEMORY_BYTES}
    for kind, limit in limits.items():
        with suppress(ValueError):  # The user's own limit is lower, or the system has no such limit.
            resource.setrlimit(kind, (limit, limit))


def _filled_in(value: Any, variables: dict[str, Any]) -> Any:
    """Passwords are commonly "{{ vault_password }}", with the value in a file that Ansible decrypts."""
    if not isinstance(value, str):
        return value
    return re.sub(r"\{\{\s*(\w+)\s*\}\}", lambda found: str(variables.get(found[1], found[0])), value)


def _unusable(variables: dict[str, Any]) -> dict[str, str]:
    """Such a host fails by itself, since --limit may leave it out."""
    usable = {
        "ansible_connection": ("ssh", "smart", "paramiko", "paramiko_ssh", "local"),
        "ansible_become_method": ("sudo",),
        "ansible_become_user": ("root",),
    }
    for name, values in usable.items():
        if str(variables.get(name, values[0])).removeprefix("ansible.builtin.") not in values:
            return {"gpurig_unusable": f"{name} is {variables[name]}, and gpurig has only {values[0]}."}
    return {}


def _data(path: Path, host: str, variables: dict[str, Any]) -> dict[str, Any]:
    data: dict[str, Any] = {**_unusable(variables)}
    for key, names in _VARIABLES.items():
        if miscased := [name for name in variables if name not in names and name.lower() in names]:
            raise InputError(f"{path}: {miscased[0]} of {host} must be in lower case, or Ansible ignores it.")
        for name in (name for name in names if variables.get(name) is not None):
            value = variables[name] if key == "gpurig" else _filled_in(variables[name], variables)
            if key in ("ssh_hostname", "ssh_port", "ssh_user", "ssh_key") and re.search(
                r"\s[#;]", str(value)
            ):
                raise InputError(
                    f"{path}: Ansible takes the comment after {name} for part of its value. Move it."
                )
            if "{{" in str(value) or "__ansible_vault" in str(value):
                raise InputError(
                    f"{path}: {name} of {host} is an inline vault, or a template of more than variables."
                )
            if key == "ssh_options":
                value = f"{data.get(key, '')} {value}"
            if key == "ssh_port" and str(value).isdigit():
                value = int(value)
            elif key != "gpurig":
                value = str(value)
            data[key] = value
    return data
