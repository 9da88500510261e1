"""Who writes a prefix, whether root can trust it, and what other hosts have installed in it."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

from pydantic import ValidationError

from gpurig.engine.session import Session
from gpurig.engine.storage import HostStorage, create_conflict_error
from gpurig.errors import HostError, InputError
from gpurig.facts.paths import PathProbe, Writable
from gpurig.facts.probe import Probe
from gpurig.facts.storage import Controller, Storage, StorageProbe
from gpurig.onhost.urls import redact_urls
from gpurig.operations.trees import key_of
from gpurig.resolve.machine import Machine
from gpurig.script import call
from gpurig.stack.model import Stack
from gpurig.stack.tables import Table

# Each can be a mount point or a symbolic link, or have an owner of its own.
_DIRECTORIES = ("bin", "envs", "etc/gpurig", "lib/gpurig", "share", "var/gpurig", "var/gpurig/cache")


def list_prefix_probes(session: Session, prefix: str, toolkit_paths: Sequence[str] = ()) -> list[Probe[Any]]:
    user = session.shell.login.user
    libraries = (f"{path}/lib64" for path in toolkit_paths)
    paths = (prefix, *(f"{prefix}/{name}" for name in _DIRECTORIES), "~/", *toolkit_paths, *libraries)
    return [StorageProbe(paths, user=user), Writable(prefix, user=user)]


def select_prefix_owner(session: Session, prefix: str, toolkit_paths: Sequence[str] = ()) -> str:
    """Return the account that writes `prefix`, and set `session.storage`."""
    login, probes = session.shell.login, list_prefix_probes(session, prefix, toolkit_paths)
    session.expect(probes)
    facts: Storage = session.observe(probes[0])
    location = facts.locations[prefix]
    controller = find_blocking_controller(session, location.controllers)
    if login.user == "root" and controller:
        # Checks and start-up files would run its programs as root.
        raise InputError(
            f"Root does not use the prefix {prefix}, because {controller}. "
            f"Connect as an ordinary account, or run `{controller.fix}` on the host."
        )
    owner = login.user if session.observe(probes[1]) else _get_owning_account(facts, prefix)
    is_writable = partial(session.observe, Writable(prefix, user="root"))
    session.storage = HostStorage(facts, prefix, owner, login.user, login.home, is_writable)
    session.storage.add_journal(prefix, owner, f"{prefix}/var/gpurig/backups")
    return owner


def list_controllers(session: Session, paths: Sequence[str]) -> list[Controller]:
    """Return who besides root controls any of `paths`. Those that the prefix's probe lacks are probed now."""
    known = dict(session.storage.facts.locations if session.storage else {})
    if unknown := tuple(path for path in paths if path not in known):
        known |= session.observe(StorageProbe(unknown, user=session.shell.login.user)).locations
    return [*known[path].controllers for path in paths]


def find_blocking_controller(session: Session, controllers: Sequence[Controller]) -> Controller | None:
    login = session.shell.login
    return next((each for each in controllers if each.blocks_root(login.user, login.home)), None)


def _get_owning_account(facts: Storage, prefix: str) -> str:
    """Return the owner of the nearest directory. Root stays the writer of what release 0.2 wrote as root."""
    owners = set()
    for location in (facts.locations[prefix], facts.locations[f"{prefix}/var/gpurig"]):
        users = {each.component: each.name for each in location.controllers if each.kind == "user"}
        owners.add(users.get(location.nearest_existing, "root"))
    owner = owners.pop()
    return "root" if owners or owner.isdigit() else owner


class SharedPrefixRecord(Table):
    """What the host that last changed a shared prefix expects of it."""

    format: Literal[1] = 1
    host: str
    stack: str  # a hash
    machine: str  # a hash of what versions are chosen by
    claims: dict[str, tuple[str, str]]  # the digest and the description, by path below the prefix


def guard_shared_prefix(session: Session, stack: Stack, machine: Machine) -> None:
    """Keep this host from replacing what the same stack has installed for another kind of host."""
    storage = session.storage
    if not storage or not storage.prefix_id:
        return
    stack_digest = key_of(redact_urls(stack.model_dump_json(exclude={"builds", "mirrors", "gpus"})))
    machine_digest = key_of(machine.os, machine.os_version, machine.arch, machine.gpus, machine.driver)
    probe = PathProbe(f"{storage.prefix}/var/gpurig/shared.json", user=storage.owner)

    def check_earlier_runs(host_names: set[str]) -> None:
        if not any(claim.replaces_content for claim in storage.claims.values()):
            return
        content = session.look_again(probe).content
        record = _parse_record(probe.path, content) if content else None
        if not record or record.host in host_names:
            return
        if record.stack != stack_digest or record.machine == machine_digest:
            return
        for claim in storage.claims.values():
            digest, description = record.claims.get(
                claim.path.removeprefix(storage.prefix), (claim.digest, "")
            )
            if claim.replaces_content and digest != claim.digest:
                hint = f" If {record.host} has changed, apply to both. If it is gone, delete {probe.path}."
                raise create_conflict_error(claim, session.host.name, record.host, description, hint)

    def record_claims() -> None:
        claims = {
            claim.path.removeprefix(storage.prefix): (claim.digest, claim.description)
            for claim in storage.claims.values()
            if claim.path.startswith(f"{storage.prefix}/")
        }
        record = SharedPrefixRecord(
            host=storage.facts.host_name, stack=stack_digest, machine=machine_digest, claims=claims
        )
        script = call("put_record", probe.path, record.model_dump_json())
        session.shell.run(script, storage.owner).or_fail(f"write {probe.path}")

    storage.check_earlier_runs, storage.record_claims = check_earlier_runs, record_claims


def _parse_record(path: str, content: bytes) -> SharedPrefixRecord:
    try:
        return SharedPrefixRecord.model_validate_json(content)
    except ValidationError:
        raise HostError(f"{path} is damaged or from a newer gpurig. Upgrade, or delete it.") from None
