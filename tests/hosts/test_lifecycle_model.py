"""Random sequences of gpurig's commands, interruptions and a user's file operations, against a model.

`GPURIG_TEST_SEED` selects another sequence.
"""

import itertools
import os
from collections import Counter
from dataclasses import dataclass, field
from random import Random

import pytest
from hypothesis import HealthCheck, Phase, note, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from tests.lab.api_server import ApiClient
from tests.lab.hosts import Lab
from tests.lab.lifecycle import STACKS, HostView, write_stack

USER_PREFIX = "/home/ops/stack"
PREFIX_SETS = [("/usr/local", "/opt/second"), ("/usr/local",), ("/usr/local", USER_PREFIX), (USER_PREFIX,)]
FILE_NAMES = [
    "notes",
    "data/run 1/weights",
    "include/cudnn_frontend.h",
    "only-in-a/mine",
    ".hidden",
    "two\nlines",
]

OPERATION_WEIGHTS = {
    "run_apply": 5,
    "run_rollback": 4,
    "run_gc": 2,
    "run_remove": 1,
    "create_or_edit_user_file": 3,
    "change_user_file": 3,
    "toggle_mount": 1,
    "edit_bashrc_or_damage_toolkit": 1,
}


def create_operation(random):
    """Return the name of a method of `HostLifecycle`, and its arguments."""
    (name,) = random.choices([*OPERATION_WEIGHTS], [*OPERATION_WEIGHTS.values()])
    stack_name, interruption = random.choice(sorted(STACKS)), None
    if random.random() < 0.3:
        # The index of a step, the seconds after its start, and whether the host's job is killed too.
        interruption = (random.randrange(4), random.choice([0, 0.03, 0.08, 0.15, 0.3]), random.random() < 0.5)
    arguments = {
        "run_apply": (stack_name, interruption),
        "run_rollback": (stack_name, interruption),
        "run_gc": (random.choice([None, stack_name, stack_name]), interruption),
        "run_remove": (interruption,),
        "create_or_edit_user_file": (random.choice(FILE_NAMES),),
        "change_user_file": (random.choice(["edit", "rename", "delete"]),),
        "toggle_mount": (),
        "edit_bashrc_or_damage_toolkit": (random.random() < 0.5,),
    }
    return name, random.randrange(60), *arguments[name]


stack_names = st.sampled_from(sorted(STACKS))


@dataclass
class Run:
    stack_name: str
    is_finished: bool
    is_rollback: bool = False
    trees: set = field(default_factory=set)  # those on the host when it finished
    record: str | None = None  # its path without the extension; None if the command wrote none


@dataclass
class PrefixModel:
    path: str
    runs: list = field(default_factory=list)
    is_intact: bool = True  # the prefix has its latest run's stack, or with no runs nothing

    @property
    def history_directory(self):
        return f"{self.path}/var/gpurig/history" if self.path == USER_PREFIX else "/var/lib/gpurig/history"

    def find_rollback_target(self):
        if not self.runs:
            return None
        latest = self.runs[-1]
        is_resumed = latest.is_rollback and not latest.is_finished
        finished = (run for run in reversed(self.runs) if run.is_finished)
        return next((run for run in finished if (run.stack_name == latest.stack_name) == is_resumed), None)


class HostLifecycle(RuleBasedStateMachine):
    def __init__(self, client, directory, step_counts):
        super().__init__()
        self.client, self.directory, self.step_counts = client, directory, step_counts
        self.lab = Lab()
        self.view = HostView(self.lab.start(systemd=False))
        self.prefixes, self.user_files, self.deleted_paths, self.mounts, self.bashrc_lines = (
            [],
            {},
            set(),
            [],
            [],
        )
        self.serial_numbers = itertools.count()

    def teardown(self):
        self.lab.close()
        print(f"{self.step_counts.total()} steps: {dict(self.step_counts.most_common())}", flush=True)

    @initialize(paths=st.sampled_from(PREFIX_SETS), stack_name=stack_names)
    def provision_host(self, paths, stack_name):
        self.prefixes = [PrefixModel(path) for path in paths]
        for index in range(len(paths)):
            self.run_apply(index, stack_name, None)

    # One rule, because Hypothesis disables a random subset of the rules in each example.
    @rule(entropy=st.integers())
    def perform_operation(self, entropy):
        # Hypothesis prefers repeated values, which would spend a short run on one operation.
        name, *arguments = create_operation(Random(f"{entropy} {next(self.serial_numbers)}"))
        note(f"{name}{tuple(arguments)}")
        getattr(self, name)(*arguments)

    def run_apply(self, index, stack_name, interruption):
        prefix = self.select_prefix(index)
        stack = write_stack(self.directory, stack_name, prefix.path)
        report, record = self.run_command(prefix, "apply", stack, interruption=interruption)
        if report or record:
            self.add_run(prefix, Run(stack_name, self.is_finished(report, record), record=record))
        prefix.is_intact = bool(report)

    def run_rollback(self, index, stack_name, interruption):
        prefix = self.select_prefix(index)
        # Otherwise most rollbacks of a short history would be refusals.
        if not prefix.find_rollback_target() and index >= 6:
            self.run_apply(index, stack_name, None)
            self.check_user_files()
            self.check_prefixes()
            if not prefix.find_rollback_target():
                return
        if not (target := prefix.find_rollback_target()):
            status, report = self.call_api("rollback", prefix=prefix.path)
            assert (status, report["changes"]) == (1, [])
            assert "no earlier stack" in report["error"]
            self.step_counts["rollback refused"] += 1
            return
        report, record = self.run_command(prefix, "rollback", interruption=interruption, prefix=prefix.path)
        position = next(position for position, run in enumerate(prefix.runs) if run is target)
        self.drop_undone_runs(prefix, position + 1, report)
        if record:
            self.add_run(
                prefix, Run(target.stack_name, self.is_finished(report, record), True, record=record)
            )
        prefix.is_intact = bool(report)
        if report:
            assert self.view.list_trees(prefix.path) <= target.trees
            self.view.assert_no_dangling_references(prefix.path)
            status, plan = self.call_api("plan", write_stack(self.directory, target.stack_name, prefix.path))
            assert (status, plan["changes"]) == (0, [])

    def run_gc(self, index, stack_name, interruption):
        prefix = self.select_prefix(index)
        stack = stack_name and write_stack(self.directory, stack_name, prefix.path)
        trees = self.view.list_trees(prefix.path)
        kept_trees = trees & STACKS[stack_name].list_trees(prefix.path) if stack_name else trees
        report, _ = self.run_command(prefix, "gc", stack, interruption=interruption, prefix=prefix.path)
        if prefix.runs and not STACKS[prefix.runs[-1].stack_name].list_trees(prefix.path) <= kept_trees:
            prefix.is_intact = False
        if report:
            assert self.view.list_trees(prefix.path) == kept_trees
            self.view.assert_no_dangling_references(prefix.path)

    def run_remove(self, index, interruption):
        prefix = self.select_prefix(index)
        report, _ = self.run_command(prefix, "remove", interruption=interruption, prefix=prefix.path)
        self.drop_undone_runs(prefix, 0, report)
        prefix.is_intact = bool(report)

    def create_or_edit_user_file(self, index, name):
        if not self.list_toolkits():
            return
        self.write_user_file(f"{select_item(self.list_toolkits(), index)}/{name}")
        self.step_counts["write file"] += 1

    def change_user_file(self, index, action):
        if not self.user_files:
            return
        path = select_item(sorted(self.user_files), index)
        if action == "edit":
            self.write_user_file(path)
        else:
            content = self.user_files.pop(path)
            self.deleted_paths.add(path)
            if action == "rename":
                new_path = f"{path}.{next(self.serial_numbers)}"
                self.view.get_path(path).rename(self.view.get_path(new_path))
                self.user_files[new_path] = content
            else:
                self.view.get_path(path).unlink()
        self.step_counts[f"{action} file"] += 1

    def toggle_mount(self, index):
        if not self.list_toolkits():
            return
        path = f"{select_item(self.list_toolkits(), index)}/disk"
        if path in self.mounts:
            self.view.run(f"umount {path} && rmdir {path}")
            self.mounts.remove(path)
            self.user_files = {
                file: text for file, text in self.user_files.items() if not file.startswith(path)
            }
        else:
            self.view.run(f"mkdir {path} && mount -t tmpfs none {path}")
            self.mounts.append(path)
            self.write_user_file(f"{path}/dataset")
        self.step_counts["mount or unmount"] += 1

    def edit_bashrc_or_damage_toolkit(self, index, damages_toolkit):
        prefix = self.select_prefix(index)
        if damages_toolkit and (files := sorted(self.view.glob(f"{prefix.path}/cuda-*/only-in-*/file"))):
            self.view.get_path(select_item(files, index)).unlink()
            prefix.is_intact = False
            self.step_counts["damage toolkit"] += 1
            return
        self.bashrc_lines.append(f"alias mine{next(self.serial_numbers)}=true")
        with self.view.get_path("/home/ops/.bashrc").open("a") as file:
            print(self.bashrc_lines[-1], file=file)
        self.step_counts["edit .bashrc"] += 1

    @invariant()
    def check_user_files(self):
        assert {path: self.view.read_text(path) for path in self.user_files} == self.user_files
        assert [path for path in self.deleted_paths if self.view.get_path(path).exists()] == []
        assert [
            path for path in self.mounts if f" {path} " not in self.view.read_text("/proc/1/mountinfo")
        ] == []
        bashrc = self.view.read_text("/home/ops/.bashrc").splitlines()
        assert [line for line in bashrc if line.startswith("alias mine")] == self.bashrc_lines
        if self.user_files:
            search = "grep -rsl '^user data ' /usr/local /opt /home/ops /var/lib/gpurig --null || :"
            assert set(self.view.run(search).split("\0")[:-1]) == set(self.user_files)

    @invariant()
    def check_prefixes(self):
        for prefix in (prefix for prefix in self.prefixes if prefix.is_intact):
            if prefix.runs:
                stack = STACKS[prefix.runs[-1].stack_name]
                self.view.assert_has_stack(prefix.path, stack, is_system_wide=prefix.path != USER_PREFIX)
            else:
                self.view.assert_is_removed(prefix.path)

    def run_command(self, model, function, *arguments, interruption, **options):
        """Return the host's report, or None after an interruption, and the record that the command wrote."""
        records = self.view.glob(f"{model.history_directory}/*.json")
        result = self.call_api(function, *arguments, kill_at=interruption and interruption[:2], **options)
        if result:
            assert result[0] == 0, result[1]
        elif interruption[2]:
            self.view.kill_jobs()
        self.view.wait_until_idle()
        self.step_counts[function if result else f"{function} interrupted"] += 1
        new_records = self.view.glob(f"{model.history_directory}/*.json") - records
        return result and result[1], next((path.removesuffix(".json") for path in new_records), None)

    def call_api(self, function, *arguments, **options):
        return self.client.call(function, "gpu1", *arguments, ssh_config=self.lab.ssh_config, **options)

    def is_finished(self, report, record):
        """Only the host knows how far an interrupted command got."""
        return bool(report) or self.view.get_path(f"{record}.done").exists()

    def add_run(self, prefix, run):
        # An apply of the stack that the prefix already has changes nothing, and is not a run.
        if (
            run.record
            or not prefix.runs
            or (prefix.runs[-1].stack_name, prefix.runs[-1].is_finished) != (run.stack_name, True)
        ):
            run.trees = self.view.list_trees(prefix.path)
            prefix.runs.append(run)

    def drop_undone_runs(self, prefix, start, report):
        prefix.runs[start:] = [
            run
            for run in prefix.runs[start:]
            if not report and not self.view.get_path(f"{run.record}.undone").exists()
        ]

    def select_prefix(self, index):
        return select_item(self.prefixes, index)

    def list_toolkits(self):
        return sorted(
            path for prefix in self.prefixes for path in self.view.list_trees(prefix.path) if "/cuda-" in path
        )

    def write_user_file(self, path):
        file, self.user_files[path] = self.view.get_path(path), f"user data {next(self.serial_numbers)}\n"
        owner = "ops" if path.startswith(USER_PREFIX) else "root"
        self.view.run(f"runuser -u {owner} -- mkdir -p '{path.rpartition('/')[0]}'")
        file.write_text(self.user_files[path])
        self.view.run(f"chown {owner} '{path}'")
        self.deleted_paths.discard(path)


def select_item(items, index):
    return items[index % len(items)]


@pytest.mark.parametrize(
    ("minimum_steps", "steps_per_host"), [(30, 10), pytest.param(1000, 40, marks=pytest.mark.slow)]
)
def test_hosts_follow_the_model(gpurig, minimum_steps, steps_per_host):
    client, step_counts = ApiClient(gpurig.environment), Counter()
    try:
        for round_seed in itertools.count(int(os.environ.get("GPURIG_TEST_SEED", 1000 * minimum_steps))):
            if step_counts.total() >= minimum_steps:
                break
            run_state_machine_as_test(
                seed(round_seed)(lambda: HostLifecycle(client, gpurig.folder, step_counts)),
                # Hypothesis starts with its simplest example. Shrinking would take hours on real hosts.
                settings=settings(
                    max_examples=3,
                    stateful_step_count=steps_per_host,
                    phases=[Phase.generate],
                    suppress_health_check=list(HealthCheck),
                ),
            )
    finally:
        client.close()
