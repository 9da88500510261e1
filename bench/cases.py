"""The measurements. Each case gives {column: {row: Runs}}."""

import shutil
from collections import defaultdict
from contextlib import closing

from bench import payloads
from bench.contenders import ANSIBLE, API, FLOOR, GPURIG, PEERS, UNDER_PYINFRA, contenders
from bench.fleet import Fleet, end_state
from bench.timing import Command, Runs
from tests.lab.cli import BIN
from tests.lab.mirror import Mirror

Table = dict[str, dict[str, Runs]]
# A tool gets no further turn once it has used so many seconds.
_FIRST_SECONDS, _AGAIN_SECONDS = 20, 25


def _table() -> Table:
    return defaultdict(lambda: defaultdict(Runs))


def _first_apply(fleet: Fleet, count: int, command: Command, runs: Runs) -> set[str]:
    hosts = fleet.hosts(count)
    shutil.rmtree(fleet.gpurig.folder / "cache", ignore_errors=True)
    runs.add(fleet.gpurig, command)
    return {end_state(hosts[0]), end_state(hosts[-1])}


def tiny(fleet: Fleet) -> Table:
    """The tools take turns, so that a slow minute of the machine's falls on all of them."""
    table, states = _table(), set()
    payloads.tiny(fleet.gpurig)
    for count in (1, 10, 50):
        with fleet.far_away(count):
            commands = contenders(fleet.gpurig, count)
            # It would take six minutes there, and is never the fastest.
            commands = {name: each for name, each in commands.items() if (name, count) != (ANSIBLE, 50)}
            first, again = table[f"first {count}"], table[f"again {count}"]
            for _ in range(3):
                for name, command in commands.items():
                    if name != FLOOR:
                        if sum(first[name].seconds) > _FIRST_SECONDS:
                            continue
                        states |= _first_apply(fleet, count, command, first[name])
                    for _ in range(3):
                        if sum(again[name].seconds) < _AGAIN_SECONDS:
                            again[name].add(fleet.gpurig, command)
    assert len(states) == 1, states
    return table


def archives(fleet: Fleet) -> Table:
    table, states = _table(), set()
    fleet.hosts(4)
    with closing(Mirror(payloads.archives())) as mirror:
        mirror.bytes_per_second = 200e6 / 8
        payloads.real(fleet.gpurig, mirror.url)
        for name in (GPURIG, *PEERS):
            mirror.sent = 0
            states |= _first_apply(fleet, 4, contenders(fleet.gpurig, 4)[name], table["4"][name])
            assert mirror.sent >= sum(file.stat().st_size for file in mirror.folder.glob("*.tgz")), name
    assert len(states) == 1, states
    return table


def sending(fleet: Fleet) -> Table:
    """The controller's memory while it sends the real toolkit to 50 hosts."""
    table, gpurig = _table(), fleet.gpurig
    gpurig.stack(
        f'cuda = {{ version = "12.9", compiler = false, archive = "{payloads.archives()}/toolkit.tgz" }}'
    )
    fleet.hosts(50)
    table["50"][GPURIG].add(gpurig, contenders(gpurig, 50)[GPURIG])
    return table


def scale(fleet: Fleet) -> Table:
    table = _table()
    # One kernel's default limits do not hold 200 of systemd.
    fleet.systemd = False
    payloads.tiny(fleet.gpurig)
    for count in (20, 200):
        with fleet.far_away(count):
            command = contenders(fleet.gpurig, count)[GPURIG]
            _first_apply(fleet, count, command, table[str(count)]["First apply"])
            for _ in range(3):
                table[str(count)]["Re-run"].add(fleet.gpurig, command)
    return table


def commands(fleet: Fleet) -> Table:
    """One host has the tiny stack and one the large, and they take turns."""
    table, gpurig = _table(), fleet.gpurig
    payloads.tiny(gpurig)
    (gpurig.folder / "large.toml").write_text(payloads.LARGE)
    with fleet.far_away(2):
        columns = {
            "Small": _every_command(fleet, 0, "stack.toml"),
            "Large": _every_command(fleet, 1, "large.toml"),
        }
        # So that there is a stack to go back to.
        (gpurig.folder / "earlier.toml").write_text('bazel = { version = "6.5.0", archive = "bazel" }')
        Runs().add(gpurig, contenders(gpurig, 2, stack="earlier.toml")[GPURIG])
        for each in columns.values():
            Runs().add(gpurig, each["apply"])
        for name in columns["Small"]:
            for _ in range({"apply": 9, "verify": 1}.get(name, 3)):
                for column, each in columns.items():
                    table[column][name].add(gpurig, each[name])
    return table


def _every_command(fleet: Fleet, index: int, stack: str) -> dict[str, Command]:
    def command(*words: str, statuses: tuple[int, ...] = (0,)) -> Command:
        return Command(
            [BIN / "gpurig", *words, *["--ssh-config", config] * (host in words)], statuses=statuses
        )

    config, host = str(fleet.lab.ssh_config), fleet.lab.hosts[index].name
    interfaces = contenders(fleet.gpurig, 1, index, stack)
    return {
        "apply": interfaces[GPURIG],
        **{name: interfaces[name] for name in (API, UNDER_PYINFRA)},
        "plan": command("plan", host, stack),
        # The hosts have no GPU, and the small stack's nvcc compiles nothing.
        "verify": command("verify", host, stack, statuses=(0, 1)),
        "doctor": command("doctor", host, statuses=(0, 1)),
        "adopt": command("adopt", host),
        "history": command("history", host),
        "logs": command("logs", host),
        "cancel": command("cancel", host),
        # With nobody to ask, these stop after their plan.
        **{
            f"{verb}, its plan": command(verb, host, statuses=(0, 2)) for verb in ("rollback", "remove", "gc")
        },
        "resolve": command("resolve", stack),
        "lock": command("lock", host, stack),
        "catalog": command("catalog"),
        "--help": command("--help"),
    }


CASES = {case.__name__: case for case in (tiny, archives, sending, scale, commands)}
