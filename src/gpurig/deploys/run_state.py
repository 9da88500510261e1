"""The resolved state of a finished run: its stack, and the exact versions and hashes that were installed.

It is stored in WORKDIR/states/NUMBER.json, which only its owner can read: a URL's path can be a secret.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from gpurig.deploys.lock_entries import create_lock_entry
from gpurig.deploys.site import Site
from gpurig.engine.shell import Shell
from gpurig.errors import HostError
from gpurig.facts.envs import EnvsProbe
from gpurig.facts.history import Record
from gpurig.facts.probe import Probe, script_of
from gpurig.lock.model import Entry
from gpurig.onhost.urls import redact_urls, strip_credentials
from gpurig.operations.trees import Tree
from gpurig.resolve.target import Archive
from gpurig.script import call
from gpurig.sources import controller
from gpurig.stack.model import Stack
from gpurig.stack.tables import Table


class RunState(Table):
    format: Literal[1] = 1
    stack: dict[str, Any]  # its URLs have no userinfo and no query
    hashed_requirements: dict[str, tuple[str, ...]] = {}  # noqa: RUF012 - pydantic copies defaults
    versions: Entry | None = None  # None for a run whose record has format 1


@dataclass(frozen=True)
class RunStateProbe(Probe[RunState | None]):
    path: str

    function = "probe_run_state"

    def read(self, output: str) -> RunState | None:
        if not output:
            return None
        try:
            if (version := json.loads(output)["format"]) != 1:
                raise HostError(f"{self.path} has format {version}, which takes a newer gpurig.")
            return RunState.model_validate_json(output)
        except ValueError, KeyError, TypeError:
            raise HostError(f"{self.path} is damaged. Restore it, or delete it.") from None


def get_state_path(workdir: str, number: int | str) -> str:
    return f"{workdir}/states/{number}.json"


def format_state_write(workdir: str, number: int | str, state: RunState) -> str:
    return call("write_private_record", get_state_path(workdir, number), state.model_dump_json())


def describe_stack(stack: Stack) -> RunState:
    """Return the state of `stack` without its versions."""
    # Settings of a remote cache can hold tokens, and decide nothing that is installed.
    tables = stack.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude={"builds"})
    return RunState(
        stack=convert_strings(convert_tables(tables, _pin_controller_files), strip_credentials),
        hashed_requirements={
            name: tuple(map(strip_credentials, env.hashed)) for name, env in stack.env.items() if env.hashed
        },
    )


def read_installed_versions(shell: Shell, site: Site, trees: Sequence[Tree]) -> Entry:
    """Read the receipts of `trees` in one round trip. The session's snapshot can predate their changes."""
    probes: list[Probe[Any]] = [EnvsProbe(f"{site.prefix}/envs", tuple(site.stack.env))]
    probes += [tree.pins_probe() for tree in trees]
    answers = shell.run_all([(script_of([probe]), probe.user or shell.user) for probe in probes])
    outputs = [answer.or_fail("read the installed versions") for answer in answers]
    envs = {name: env.installed for name, env in probes[0].read(outputs[0]).items()}
    pins = {
        site.lock_name(tree.name): probe.read(output)
        for tree, probe, output in zip(trees, probes[1:], outputs[1:], strict=True)
        if output.strip()
    }
    return create_lock_entry(replace(site, machine=replace(site.machine, envs=envs)), site.stack, (), pins)


def redact_record(record: Record) -> Record:
    redacted = {
        "stack": convert_strings(record.stack, redact_urls),
        "changes": tuple(map(redact_urls, record.changes)),
    }
    return record.model_copy(update=redacted)


def convert_strings(value: Any, convert: Callable[[str], str]) -> Any:
    """Return the JSON `value` with `convert` applied to each string value."""
    if isinstance(value, list):
        return [convert_strings(item, convert) for item in value]
    if isinstance(value, dict):
        return {key: convert_strings(item, convert) for key, item in value.items()}
    return convert(value) if isinstance(value, str) else value


def convert_tables(value: Any, convert: Callable[[dict[str, Any]], dict[str, Any]]) -> Any:
    """Return the JSON `value` with `convert` applied to each object, innermost first."""
    if isinstance(value, list):
        return [convert_tables(item, convert) for item in value]
    if isinstance(value, dict):
        return convert({key: convert_tables(item, convert) for key, item in value.items()})
    return value


def get_local_archive(table: Mapping[str, Any]) -> str | None:
    """Return the `archive` of a stack's table if it is a file on the controller."""
    path = table.get("archive")
    return path if isinstance(path, str) and path.startswith("/") else None


def _pin_controller_files(table: dict[str, Any]) -> dict[str, Any]:
    # The content of requirements files is already among the packages.
    if isinstance(table.get("requirements"), list):
        del table["requirements"]
    if (path := get_local_archive(table)) and not table.get("sha256"):
        table["sha256"] = controller.as_download(Archive(path, None)).sha256
    return table
