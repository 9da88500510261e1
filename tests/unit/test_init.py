import re
import runpy

from click.testing import CliRunner

from gpurig.catalog.tables import Catalog
from gpurig.cli.start import init
from gpurig.errors import InputError
from gpurig.resolve.machine import Machine
from gpurig.resolve.resolver import resolve
from gpurig.stack import loader

MACHINE = Machine("ubuntu", "22.04", gpus=("GTX 1080 Ti",))


def run(folder):
    return CliRunner().invoke(init, [str(folder)])


def test_the_stack_resolves_with_the_overrides_of_the_inventory(tmp_path):
    folder = tmp_path / "new" / "lab"
    assert run(folder).exit_code == 0
    file, groups = loader.read(folder / "stack.toml"), runpy.run_path(str(folder / "inventory.py"))
    server = file.overridden(groups["servers"][2][1]["gpurig"], by="gpu3")
    desk = file.overridden(groups["workstations"][1]["gpurig"], by="desk1")
    drivers = [resolve(stack, MACHINE, Catalog()).driver for stack in (file.stack, server, desk)]
    assert [driver and driver.branch for driver in drivers] == ["580", "535", None]


def test_the_examples_in_the_comments_resolve_too(tmp_path):
    run(tmp_path)
    path = tmp_path / "stack.toml"
    path.write_text(re.sub(r"(?m)^# (\[|\w+ = )", r"\1", path.read_text()))
    target = resolve(loader.load(path), MACHINE, Catalog())
    assert [env.name for env in target.envs] == ["research", "paper", "tuned"]


def test_nothing_is_overwritten(tmp_path):
    (tmp_path / "stack.toml").write_text("mine")
    assert "kept" in run(tmp_path).stdout
    assert (tmp_path / "inventory.py").exists()
    assert isinstance(run(tmp_path).exception, InputError)
    assert (tmp_path / "stack.toml").read_text() == "mine"
