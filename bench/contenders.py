"""Each tool's command for the same work on the same hosts."""

from importlib.util import find_spec
from pathlib import Path

from bench.timing import Command
from tests.lab.cli import BIN, CHECKOUT, Gpurig

GPURIG, API, UNDER_PYINFRA, FLOOR = "gpurig", "gpurig from Python", "gpurig under pyinfra", "Floor"
PYINFRA, MITOGEN, ANSIBLE = PEERS = "Stock pyinfra", "Ansible with Mitogen", "Ansible"


def contenders(gpurig: Gpurig, count: int, first: int = 0, stack: str = "stack.toml") -> dict[str, Command]:
    config, names = str(gpurig.lab.ssh_config), [host.name for host in gpurig.lab.hosts[first:][:count]]
    hosts, inventory = ",".join(names), gpurig.folder / f"inventory-{first}-{count}.py"
    inventory.write_text(f"hosts = ({names}, {{'ssh_config_file': {config!r}}})")
    ansible = [BIN / "ansible-playbook", "-i", f"{hosts},", "-f", "50", "-e", "@values.json"]
    ansible += ["-e", "ansible_python_interpreter=/usr/bin/python3", CHECKOUT / "bench/playbook.yml"]
    tuned = {
        "ANSIBLE_PIPELINING": "1",
        # With 50 hosts on two cores, logins outlast the default.
        "ANSIBLE_TIMEOUT": "120",
        "ANSIBLE_SSH_ARGS": f"-F {config} -o ControlMaster=auto -o ControlPersist=5s",
    }
    strategies = Path(find_spec("ansible_mitogen").origin).with_name("plugins") / "strategy"
    mitogen = tuned | {"ANSIBLE_STRATEGY_PLUGINS": str(strategies), "ANSIBLE_STRATEGY": "mitogen_linear"}
    pyinfra = [BIN / "pyinfra", inventory, "-y", "--parallel", "50"]
    api = (
        f"from gpurig import api; exit(api.apply({hosts!r}, {stack!r}, ssh_config={config!r}).exit_status())"
    )
    return {
        GPURIG: Command([BIN / "gpurig", "apply", hosts, stack, "--yes", "--ssh-config", config]),
        API: Command([BIN / "python", "-c", api]),
        UNDER_PYINFRA: Command([*pyinfra, CHECKOUT / "deploys/everything.py", "--data", f"stack={stack}"]),
        PYINFRA: Command([*pyinfra, CHECKOUT / "bench/stock_pyinfra.py"]),
        MITOGEN: Command(ansible, mitogen),
        ANSIBLE: Command(ansible, tuned),
        FLOOR: Command(
            ["sh", "-c", "".join(f"ssh -F {config} {name} sudo true & " for name in names) + "wait"]
        ),
    }
