"""Reads HOSTS in each of its forms into a pyinfra inventory."""

import fnmatch
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pyinfra.api import Host, Inventory
from pyinfra.api.exceptions import PyinfraError

from gpurig.engine import ansible_inventory
from gpurig.engine.inventory_limits import check_host_count
from gpurig.errors import InputError
from gpurig.stack.text import read_text
lazy from gpurig.engine import python_inventory

_ADDRESS = re.compile(
    r"(?:(?P<user>\w[^\s:]*)@)?(?:(?:\[(?P<bracketed>[\w:.%]+)\]|(?P<name>\w[\w.-]*))(?::(?P<port>\d{1,5}))?"
    r"|(?P<bare>[\w.%]*:[\w.%]*:[\w:.%]*))"
)
# What `vagrant ssh-config` says too: a rebuilt VM has a new key at the old address.
_VAGRANT = {"ssh_known_hosts_file": "/dev/null", "ssh_strict_host_key_checking": "no"}


def load(hosts: str, ssh_config: str | None = None) -> Inventory:
    if ssh_config and ssh_config != "none" and not Path(ssh_config).exists():
        raise InputError(f"--ssh-config {ssh_config}: no such file.")
    overrides = {"ssh_config_file": ssh_config} if ssh_config else {}
    path = Path(hosts)
    try:
        # Path.is_file raises for a list of hosts that is too long to be a file name.
        if os.path.isfile(path):  # noqa: PTH113
            inventory = _from_file(path, overrides)
        elif not hosts.startswith("@") and re.search(r"/|\.(py|ini|ya?ml|toml|txt)$", hosts):
            raise InputError(f"{hosts}: no such inventory file.")
        else:
            names = dict.fromkeys(name.strip() for name in hosts.split(",") if name.strip())
            inventory = Inventory(([_listed(name) for name in names], {}), override_data=overrides)
    except PyinfraError as error:
        raise InputError(f"{hosts}: {error}") from None
    check_host_count(len(inventory), hosts[:200])
    if not len(inventory):
        raise InputError(f"{hosts!r} names no hosts.")
    for host in inventory:
        if "@vagrant" in host.groups:
            inventory.host_data[host.name] = _VAGRANT | inventory.host_data[host.name]
    return inventory


def select(inventory: Inventory, limits: tuple[str, ...]) -> list[Host]:
    """The hosts that --limit names: by name, group or pattern, with ! to leave some out and & to narrow."""
    given = (part.strip() for limit in limits for part in limit.split(","))
    # Ansible also separates them by colons, which a host's name can have too.
    names = {host.name for host in inventory}
    split = (
        part.split(":")
        if not fnmatch.filter(names, part.lstrip("!&")) and part.lstrip("!&") not in names
        else [part]
        for part in given
    )
    patterns = [pattern for parts in split for pattern in parts if pattern]
    if limits and not patterns:
        raise InputError("--limit is empty, so it selects no hosts. To select all hosts, leave it out.")
    wanted = [pattern for pattern in patterns if not pattern.startswith(("!", "&"))] or ["*"]
    unwanted = [pattern[1:] for pattern in patterns if pattern.startswith("!")]

    def matching(some: list[str]) -> set[Host]:
        found = set()
        for pattern in some:
            hits = {
                host
                for host in inventory
                if any(
                    name == pattern or fnmatch.fnmatchcase(name, pattern)
                    for name in (host.name, *host.groups)
                )
            }
            if not hits:
                raise InputError(f"--limit {pattern}: no host or group has that name.")
            found |= hits
        return found

    both = [matching([pattern[1:]]) for pattern in patterns if pattern.startswith("&")]
    if not (chosen := matching(wanted).intersection(*both) - matching(unwanted)):
        raise InputError("--limit leaves no hosts.")
    return [host for host in inventory if host in chosen]


def stack_layers(host: Host) -> list[Mapping[str, Any]]:
    """The `gpurig` tables in the host's data, from the whole inventory's down to the host's own."""
    inventory = host.inventory
    data = [inventory.get_data(), *map(inventory.get_group_data, host.groups), host.host_data]
    layers = [each["gpurig"] for each in data if "gpurig" in each]
    if not all(isinstance(layer, Mapping) for layer in layers):
        raise InputError(f"{host.name}: the inventory value `gpurig` must be a table of stack keys.")
    return layers


def _listed(name: str) -> str | tuple[str, dict[str, Any]]:
    if name.startswith("@"):
        return name
    found = _ADDRESS.fullmatch(name)
    if not found or not 0 < int(found["port"] or 22) < 65536:
        raise InputError(f"{name!r} is neither a file nor a host such as user@host:port.")
    address = found["bracketed"] or found["name"] or found["bare"]
    data = {"ssh_hostname": address, "ssh_user": found["user"], "ssh_port": int(found["port"] or 0)}
    return name, {key: value for key, value in data.items() if value}


def _from_file(path: Path, overrides: dict[str, str]) -> Inventory:
    text = read_text(path)
    if path.suffix != ".py":
        return ansible_inventory.load(path, text, overrides)
    return python_inventory.load(path, text, overrides)
