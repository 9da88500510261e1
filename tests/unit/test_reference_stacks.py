"""The built-in stacks on the machines that they were first made for, and TensorFlow's tested builds."""

import csv
from pathlib import Path

import pytest

from gpurig.catalog.tables import Catalog
from gpurig.errors import ImpossibleStack
from gpurig.resolve.machine import InstalledToolkit, Machine
from gpurig.resolve.resolver import resolve
from gpurig.stack import loader
from gpurig.versions import numbers, within

CATALOG = Catalog()
TESTED_BUILDS = Path(__file__).parents[3] / "shared" / "facts" / "tensorflow.csv"
OLD_MAC = Machine("macos", "10.12", gpus=("GeForce GT 650M",))
M40 = Machine("ubuntu", "16.04", gpus=("Tesla M40",))
M6000 = Machine("ubuntu", "16.04", gpus=("Quadro M6000",), driver="384.130")


def fit(name, machine, **overrides):
    return resolve(loader.read(name).overridden(overrides, by="the test"), machine, CATALOG)


def said(target):
    return "\n".join(f"{choice.value}: {choice.reason}" for choice in target.choices)


def versions(target):
    return [(toolkit.version, toolkit.cudnn and toolkit.cudnn.version) for toolkit in target.toolkits]


@pytest.mark.skipif(not TESTED_BUILDS.exists(), reason="the reference material is not beside this checkout")
def test_every_tested_build_resolves_to_its_own_row():
    with TESTED_BUILDS.open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["bazel"]]
    assert len(rows) == 40
    cards = {8: "Tesla K80", 9: "Tesla P100", 10: "Tesla V100", 11: "A100", 12: "H100"}
    # Where the published table disagrees with the release's own WORKSPACE or .bazelversion.
    pinned_by_source = {"1.7.0": "0.10.0", "2.1.0": "0.29.1", "2.21.0": "7.7.0"}
    for row in rows:
        machine = Machine("ubuntu", "22.04", gpus=(cards[numbers(row["cuda"])[0]],))
        stack = loader.parse({"env": {"a": {"build": {"tensorflow": {"version": row["version"]}}}}})
        target = resolve(stack, OLD_MAC if row["os"] == "macos" else machine, CATALOG)
        (toolkit,) = target.toolkits
        assert numbers(toolkit.version) == (*numbers(row["cuda"]), 0)[:2], row
        assert within(toolkit.cudnn.version, row["cudnn"]), row
        assert target.envs[0].tensorflow.bazel.version == pinned_by_source.get(
            row["version"], row["bazel"]
        ), row
        # No gcc that nvcc 8 or 9.0 accepts can be had for this system.
        untested = [choice.subject for choice in target.choices if choice.untested]
        assert untested == (
            ["env.a compiler"] if row["os"] != "macos" and numbers(row["cuda"]) < (9, 2) else []
        ), row


def test_theano_mac():
    target = fit("theano-mac", OLD_MAC)
    assert versions(target) == [("8.0", "5.1")]
    assert "mac" in target.toolkits[0].origin.location
    assert "osx" in target.toolkits[0].cudnn.origin.location
    assert "keras<2.4" in target.envs[0].constraints
    for trap in ("Xcode 8.2 or older", ".dylib", "strips DYLD_LIBRARY_PATH"):
        assert trap in said(target)
    with pytest.raises(ImpossibleStack, match=r"theano 0\.9\.0 .* needs cuDNN from 5\.1 and below 6"):
        fit("theano-mac", OLD_MAC, cuda=[{"version": "8.0", "cudnn": "6.0"}])
    with pytest.raises(ImpossibleStack, match="last with a Theano back end"):
        fit("theano-mac", OLD_MAC, env={"theano": {"packages": ["keras>=3"]}})


def test_pytorch_mac():
    mac = Machine("macos", "10.13.6", gpus=("GT 650M",))
    target = fit("pytorch-mac", mac)
    assert versions(target) == [("10.0", "7.5.0.56")]
    (env,) = target.envs
    assert (env.python, env.cuda, env.constraints) == ("3.7", "10.0", ("numpy<2", "pillow<7"))
    assert env.pytorch.capabilities == env.torchvision.capabilities == ("3.0",)
    for trap in ("Xcode 9.4 or older", "have no CUDA", "torchvision", "capability 3.5", "folder named torch"):
        assert trap in said(target)
    assert "CPU only" in said(
        fit("pytorch-mac", mac, env={"pytorch": {"build": None, "packages": ["torch"]}})
    )


def test_tf1_1_source():
    host = Machine(
        "ubuntu", "14.04", gpus=("GRID K520",), driver="352.79", toolkits=(InstalledToolkit("7.5"),)
    )
    target = fit("tf1.1-source", host)
    build = target.envs[0].tensorflow
    assert (target.driver, target.toolkits[0].origin, versions(target)) == (
        None,
        "existing",
        [("7.5", "5.1.10")],
    )
    assert (build.bazel.version, build.era, build.capabilities) == ("0.4.5", "shell", ("3.0",))
    for trap in ("wipes the build", "5.1.10, not 5.1", "cp27mu"):
        assert trap in said(target)
    with pytest.raises(ImpossibleStack, match=r"CUDA 8\.0.* needs driver 367"):
        fit("tf1.1-source", host, env={"tensorflow": {"build": None, "packages": ["tensorflow-gpu==1.1.0"]}})


def test_blocksparse():
    target = fit("blocksparse", M40)
    assert versions(target) == [("8.0", "6.0.21"), ("9.0", None)]
    assert (target.envs[0].cuda, target.envs[0].extra_cuda) == ("8.0", ("9.0",))
    assert "the wheels disagree" in said(target)
    assert fit("blocksparse", Machine("ubuntu", "26.04", gpus=M40.gpus)).driver.branch == "580"
    with pytest.raises(ImpossibleStack, match=r"blocksparse 1\.0\.0 is for Python 3"):
        fit("blocksparse", M40, env={"blocksparse": {"python": "2.7"}})


def test_tf1_8():
    target = fit("tf1.8", M6000)
    assert versions(target) == [("9.0", "7.1.4")]
    assert target.envs[0].constraints[0] == "tensorflow-gpu==1.8.0"
    assert "succeeds on a CPU" in said(target)
    with pytest.raises(ImpossibleStack, match=r"CUDA 9\.2 needs driver 396"):
        fit("tf1.8", M6000, cuda=[{"version": "9.2"}])
    both = Machine("ubuntu", "16.04", gpus=("Quadro M6000", "Quadro 600"), driver="384.130")
    with pytest.raises(ImpossibleStack, match=r'(?s)Fermi.*gpus = \["Quadro M6000"\]'):
        fit("tf1.8", both)


@pytest.mark.parametrize("name", ["pytorch", "tensorflow", "jax", "tensorflow-source"])
@pytest.mark.parametrize("system", [("ubuntu", "24.04"), ("debian", "12")])
@pytest.mark.parametrize("card", ["GTX 1080 Ti", "RTX 4090", "H100"])
def test_the_current_stacks_put_their_framework_on_the_gpu(name, system, card):
    target = fit(name, Machine(*system, gpus=(card,)))
    assert target.driver
    assert target.envs[0].tensorflow or "brings its own CUDA" in said(target)
    assert not any(choice.untested for choice in target.choices)
