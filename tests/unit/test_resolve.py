"""Drivers, toolkits and environments, case by case."""

import subprocess
import sys
import tomllib

import pytest

from gpurig.catalog.tables import Catalog
from gpurig.errors import ImpossibleStack, InputError
from gpurig.resolve.libraries import providers, toolkits_for
from gpurig.resolve.machine import InstalledEnv, InstalledToolkit, Machine
from gpurig.resolve.resolver import resolve
from gpurig.resolve.target import Archive, Driver
from gpurig.stack.loader import parse

CATALOG = Catalog()
KEPLER, PASCAL, AMPERE, BLACKWELL = "10de:102d", "10de:1d01", "10de:20b0", "10de:2b85"
UNKNOWN = "10de:ffff"
SHA = "a" * 64


def stack(text):
    return parse(tomllib.loads(text.replace("; ", "\n")))


def machine(*gpus, os="ubuntu 22.04", **facts):
    return Machine(*os.split(), gpus=gpus, **facts)


def fit(text, *gpus, **facts):
    return resolve(stack(text), machine(*gpus, **facts), CATALOG)


def env(*packages, **keys):
    return "; ".join(["[env.a]", f"packages = {list(packages)}", *(f"{k} = {v}" for k, v in keys.items())])


def refused(text, *gpus, **facts):
    with pytest.raises(ImpossibleStack) as caught:
        fit(text, *gpus, **facts)
    return caught.value


def untested(target):
    return [choice.subject for choice in target.choices if choice.untested]


def summary(toolkits):
    return [(toolkit.version, toolkit.cudnn and toolkit.cudnn.version) for toolkit in toolkits]


@pytest.mark.parametrize(
    ("card", "driver", "toolkit", "torch", "backend"),
    [
        (KEPLER, ("470", "proprietary"), ("11.4", "8.8.1.3"), "2.3.1", "cu118"),
        (PASCAL, ("580", "proprietary"), ("12.9", "9.10.2.21"), "2.14.1", "cu126"),
        (AMPERE, ("580", "open"), ("13.0", "9.28.1.4"), "2.16.0", None),
        (BLACKWELL, ("580", "open"), ("13.0", "9.28.1.4"), "2.16.0", None),
    ],
)
def test_one_stack_fits_each_host_of_a_fleet(card, driver, toolkit, torch, backend):
    target = fit("[driver]; [[cuda]]; cudnn = 'auto'; " + env("torch"), card)
    assert (target.driver.branch, target.driver.modules) == driver
    assert summary(target.toolkits) == [toolkit]
    assert (target.envs[0].constraints[0], target.envs[0].torch_backend) == (f"torch=={torch}", backend)
    assert all(choice.reason for choice in target.choices)
    assert not untested(target)


def test_blackwell_and_ampere_part_where_the_driver_is_old():
    assert fit("[driver]; " + env("torch"), AMPERE, os="debian 12").envs[0].torch_backend == "cu126"
    assert refused("[driver]; source = 'distro'; " + env("torch"), BLACKWELL, os="debian 12").chain == (
        "debian 12 packages the driver branches 470, 535",
        "the host has GeForce RTX 5090 (Blackwell, capability 12.0)",
        "Blackwell needs driver 570 or later",
    )


def test_field_case_6_the_flavour_follows_from_every_card():
    assert fit("[driver]", AMPERE, PASCAL).driver == Driver("580", None, "proprietary", release="580.178.04")
    assert fit("[driver]", PASCAL, driver="580.95.05", driver_modules="open").driver.modules == "proprietary"
    assert refused("[driver]; modules = 'open'", PASCAL).nearest[0] == 'driver.modules = "proprietary"'
    mix = refused("[driver]", PASCAL, BLACKWELL)
    assert "Pascal works only with the proprietary kernel modules" in mix.chain
    assert "Blackwell works only with the open kernel modules" in mix.chain
    assert all(change.startswith("gpus = ") for change in mix.nearest)


def test_field_case_17_the_needed_toolkit_goes_beside_the_installed_one():
    host = machine(PASCAL, driver="390.157", toolkits=(InstalledToolkit("9.1"),))
    wanted = stack("[[cuda]]; version = '9.1'; " + env("tensorflow-gpu==1.4.1"))
    assert summary(resolve(wanted, host, CATALOG).toolkits) == [("9.1", None), ("8.0", "6.0.21")]

    wanted = stack("[[cuda]]; version = '9.1'; " + env("some-wheel"))
    target = resolve(wanted, host, CATALOG)
    sonames = ["libcublas.so.8.0", "libcudnn.so.6", "libcuda.so.1", "libm.so.6"]
    added = toolkits_for(sonames, wanted, host, target, CATALOG)
    assert summary(added) == [("8.0", "6.0.21")]
    assert providers(sonames, (*target.toolkits, *added), host, CATALOG) == added


def test_field_case_18_addon_framework_and_cuda_are_resolved_together():
    old = fit(env("tensorflow-gpu==1.4.1", "blocksparse"), PASCAL).envs[0]
    assert "blocksparse==1.0.0" in old.constraints
    new = fit(env("blocksparse"), PASCAL).envs[0]
    assert new.constraints[:2] == ("tensorflow-gpu==1.13.2", "blocksparse==1.13.1")
    assert (new.extra_packages, new.cuda, new.extra_cuda) == (("tensorflow-gpu",), "10.0", ())
    assert "CUDA 10.0" in str(refused(env("tensorflow-gpu==1.4.1", "blocksparse==1.13.1"), PASCAL))


def test_an_addon_also_follows_a_framework_that_is_built_from_source():
    target = fit(env("blocksparse") + "; [env.a.build.tensorflow]; version = '1.4.1'", PASCAL)
    assert "blocksparse==1.0.0" in target.envs[0].constraints


def test_the_password_in_an_address_stays_out_of_messages():
    assert "hush" not in str(refused(env("tensorflow @ https://me:hush@m/t.whl", "tensorflow-gpu")))


def test_wheels_that_disagree_get_both_toolkits():
    wanted, host = stack(env("tensorflow-gpu==1.4.1")), machine("Tesla M40")
    target = resolve(wanted, host, CATALOG)
    sonames = ["libcudart.so.8.0", "libcudnn.so.6", "libcudart.so.9.0"]
    assert summary(toolkits_for(sonames, wanted, host, target, CATALOG)) == [("9.0", None)]
    assert toolkits_for(sonames[:2], wanted, host, target, CATALOG) == ()


@pytest.mark.parametrize(
    ("listed", "sonames", "expected"),
    [
        ("9.0", ["libcudart.so.9.0", "libcudnn.so.7"], [("9.0", "7.6.5.32")]),
        ("9.0", ["libcublas.so.10", "libcudart.so.10.1", "libcufft.so.10"], [("10.1", None)]),
        ("11.8", ["libcudart.so.11.0", "libcusolver.so.11"], []),
        ("11.8", ["libcudart.so.11.0", "libcusolver.so.10"], [("11.0", None)]),
    ],
)
def test_libraries_amend_or_add_toolkits(listed, sonames, expected):
    wanted, host = stack(f"[[cuda]]; version = '{listed}'"), machine(PASCAL)
    assert summary(toolkits_for(sonames, wanted, host, resolve(wanted, host, CATALOG), CATALOG)) == expected


@pytest.mark.parametrize(
    ("text", "card", "sonames", "message"),
    [
        ("", AMPERE, ["libcudart.so.9.0"], "computes wrongly on Ampere"),
        ("", PASCAL, ["libcudart.so.6.5"], "cuda.csv"),
        (
            "[[cuda]]; version = '8.0'; cudnn = '5.1'",
            PASCAL,
            ["libcudart.so.8.0", "libcudnn.so.6"],
            "one cuDNN",
        ),
    ],
)
def test_libraries_that_cannot_be_provided_are_refused(text, card, sonames, message):
    wanted, host = stack(text), machine(card)
    with pytest.raises(ImpossibleStack, match=message):
        toolkits_for(sonames, wanted, host, resolve(wanted, host, CATALOG), CATALOG)


def test_a_refusal_names_only_the_facts_that_conflict():
    refusal = refused("[driver]; " + env("numpy", "tensorflow-gpu==1.8.0"), PASCAL, AMPERE)
    assert len(refusal.chain) == 3
    assert "Pascal" not in str(refusal)
    assert refusal.nearest[0].startswith("tensorflow-gpu==2.4.4 in place of")


def test_auto_keeps_what_is_installed_while_it_fits():
    text = "[driver]; [[cuda]]; cudnn = 'auto'; " + env("torch")
    installed = {
        "driver": "535.104.05",
        "driver_modules": "open",
        "toolkits": (InstalledToolkit("12.1", "12.1.0", "8.9.2", managed=True),),
        "envs": {"a": InstalledEnv("3.10.4", {"torch": "2.4.0+cu118"})},
    }
    target = fit(text, AMPERE, **installed)
    assert target.driver == Driver("535", None, "open", release="535.104.05")
    assert (target.toolkits[0].release, target.toolkits[0].cudnn.version) == ("12.1.0", "8.9.2.26")
    kept = target.envs[0]
    assert (kept.python, kept.constraints, kept.torch_backend) == ("3.10", ("torch==2.4.0",), "cu118")

    moved = fit(text, BLACKWELL, **installed)
    assert (moved.driver.branch, moved.envs[0].python) == ("580", "3.10")
    assert moved.envs[0].constraints == ("torch==2.14.1",)


def test_a_fitting_driver_from_elsewhere_is_not_replaced():
    assert fit("[driver]", AMPERE, os="debian 12", driver="570.86.10").driver.release == "570.86.10"


@pytest.mark.parametrize(
    ("table", "facts", "origin"),
    [
        ("version = '12.9'", {}, "redist"),
        ("version = '12.9'; source = 'conda-forge'", {}, "conda-forge"),
        ("version = '12.9'; path = '/opt/cuda'", {}, "existing"),
        ("version = '12.9'; source = 'conda-forge'", {"toolkits": (InstalledToolkit("12.9"),)}, "existing"),
        (f"version = '15.0'; archive = 'http://m/c'; sha256 = '{SHA}'", {}, Archive("http://m/c", SHA)),
    ],
)
def test_toolkit_origins(table, facts, origin):
    assert fit(f"[[cuda]]; {table}", **facts).toolkits[0].origin == origin


def test_an_old_toolkit_is_a_runfile_with_its_hash_and_compiler_limit():
    toolkit = fit("[[cuda]]; version = '9.0'").toolkits[0]
    assert "cuda_9.0.176" in toolkit.origin.location
    assert (len(toolkit.origin.sha256), toolkit.max_gcc, toolkit.cudnn) == (64, "6", None)


@pytest.mark.parametrize(
    ("text", "facts", "message"),
    [
        ("[[cuda]]; version = '9.0'", {"arch": "aarch64"}, "give it as `archive`"),
        ("[[cuda]]; version = '9.2'", {"os": "macos 10.13"}, "give it as `archive`"),
        ("[[cuda]]; version = '10.0'", {"os": "macos 14.2"}, "CUDA cannot run on this Mac"),
        ("[[cuda]]; version = '14.0'", {}, "add a row to"),
        ("[[cuda]]; version = '13.0'", {"driver": "535.104.05"}, "needs driver 580"),
        ("[[cuda]]; version = '12.9'; cudnn = '7.6'", {}, "known for CUDA 9 and 10 only"),
        (env("tensorflow", "tensorflow-gpu"), {}, "overwrite each other"),
        (env("theano", "keras>=3"), {}, "Theano back end"),
        (env("torch==2.7.0"), {"os": "ubuntu 18.04"}, "needs glibc 2.28"),
        (env("torch==2.7.0", python="'3.6'"), {}, "is for Python 3.9"),
        (env("torch==2.7.0", as_of="2020-01-01"), {}, "came out on 2025-04-23"),
        (env("torch==2.7.0", "torchvision==0.20.0"), {}, "built for torch==2.5.0"),
        (env("torch==9.0.0+cu150"), {}, "releases.csv"),
    ],
)
def test_refusals_say_why(text, facts, message):
    assert message in str(refused(text, **facts))


def test_conda_forge_gives_only_what_it_has_unless_spelled_out():
    target = fit("[[cuda]]; source = 'conda-forge'; cudnn = 'auto'", PASCAL)
    assert (summary(target.toolkits), target.toolkits[0].cudnn.origin) == (
        [("12.9", "9.10.2.21")],
        "conda-forge",
    )
    spelled = fit("[[cuda]]; version = '12.5'; source = 'conda-forge'; cudnn = '9.3'")
    assert untested(spelled) == ["cuda", "cudnn for cuda 12.5"]


@pytest.mark.parametrize(
    ("text", "cuda", "origin"),
    [
        (env("tensorflow-gpu==1.13.1"), "10.0", "conda-forge"),
        (env("tensorflow==2.13.1"), "11.8", "redist"),
        (
            "[[cuda]]; version = '12.9'; source = 'conda-forge'; " + env("tensorflow==2.13.1"),
            "11.8",
            "conda-forge",
        ),
        ("[[cuda]]; version = '11.8'; " + env("tensorflow==2.10.1"), "11.8", "redist"),
    ],
)
def test_an_environment_gets_its_toolkit(text, cuda, origin):
    target = fit(text, PASCAL)
    assert (target.envs[0].cuda, target.toolkits[-1].version, target.toolkits[-1].origin) == (
        cuda,
        cuda,
        origin,
    )


def test_environments_that_share_a_toolkit_share_its_cudnn():
    both = env("tensorflow-gpu<1.5") + "; [env.b]; packages = ['tensorflow-gpu==1.2.1']"
    target = fit(both, PASCAL)
    assert (target.envs[0].constraints[0], summary(target.toolkits)) == (
        "tensorflow-gpu==1.2.1",
        [("8.0", "5.1")],
    )


@pytest.mark.parametrize(
    ("text", "gpus", "constraint", "extra", "backend"),
    [
        (env("torch"), (), "torch==2.16.0", (), "cpu"),
        (env("torch", cuda="'none'"), (KEPLER,), "torch==2.16.0", (), "cpu"),
        (env("Torch==2.5.1+cu118"), (), "torch==2.5.1", (), "cu118"),
        (f"gpus = ['{PASCAL}']; " + env("torch"), (AMPERE,), "torch==2.14.1", (), "cu126"),
        (env("tensorflow"), (PASCAL,), "nvidia-cudnn-cu12<=9.10.2.21", ("tensorflow[and-cuda]",), None),
        (env("tensorflow", as_of="2018-06-20"), (PASCAL,), "tensorflow==1.8.0", (), None),
        (env("tensorflow==1.15.5"), (), "protobuf<3.21", (), None),
        (env("tensorflow", "keras==2.0.4"), (), "tensorflow==1.15.5", (), None),
        (env("jax"), (PASCAL,), "jax==0.12.1", ("jax[cuda12]",), None),
        (env("jax"), (AMPERE,), "jax==0.12.2", ("jax[cuda13]",), None),
        (env("jax[cuda12]"), (AMPERE,), "jax==0.12.1", ("jax[cuda12]",), None),
        (env("keras", conda=["theano=0.9"]), (), "keras<2.4", (), None),
    ],
)
def test_what_pip_is_told(text, gpus, constraint, extra, backend):
    target = fit(text, *gpus)
    found = target.envs[0]
    assert constraint in found.constraints
    assert (found.extra_packages, found.torch_backend, found.cuda, target.toolkits) == (
        extra,
        backend,
        None,
        (),
    )


def test_a_soft_limit_yields_to_the_user_and_is_labelled():
    target = fit(env("tensorflow==1.15.5", "h5py>=3"))
    assert "h5py<3" not in target.envs[0].constraints
    assert untested(target) == ["env.a h5py"]


def test_an_unknown_card_matters_only_where_something_must_be_chosen():
    assert fit("bazel = '6.5.0'; " + env("numpy"), UNKNOWN, os="plan9 4").bazel.version == "6.5.0"
    spelled = "[driver]; version = '580'; [[cuda]]; version = '13.0'; cudnn = '9.13'; " + env("torch==2.14.1")
    assert untested(fit(spelled, UNKNOWN)) == ["gpu"]
    for text in ("[driver]", "[[cuda]]", env("torch")):
        with pytest.raises(InputError, match=r"10de:ffff is not in the catalog.*gpus\.csv"):
            fit(text, UNKNOWN)


def test_without_a_gpu_the_driver_is_the_default_of_the_distribution():
    assert fit("[driver]", os="debian 12").driver == Driver("535", None, "proprietary", release="535.288.01")


def test_a_build_without_a_gpu_needs_capabilities():
    build = "[env.a.build.tensorflow]; version = '2.14.1'"
    with pytest.raises(InputError, match="capabilities"):
        fit(build)
    assert fit(build + "; capabilities = ['8.6']").envs[0].tensorflow.capabilities == ("8.6",)
    assert fit("[env.a]; cuda = 'none'; " + build).toolkits == ()


def test_a_build_gets_nvcc_and_a_bazel_from_the_source_of_the_stack():
    conda = "[bazel]; version = '7.4.1'; source = 'conda-forge'"
    conda += "; [[cuda]]; version = '12.9'; source = 'conda-forge'"
    new = fit(conda + "; [env.a.build.tensorflow]; version = '2.17.0'", AMPERE).envs[0].tensorflow
    assert (new.bazel.version, new.bazel.source) == ("6.5.0", "conda-forge")
    old = fit(conda + "; [env.a.build.tensorflow]; version = '2.14.1'", AMPERE, PASCAL)
    assert (old.toolkits[1].origin, old.envs[0].tensorflow.bazel.source) == ("redist", "bazel")
    assert old.envs[0].tensorflow.capabilities == ("6.1", "8.0")


def test_the_resolver_imports_nothing_heavy():
    code = "import sys, gpurig.resolve.resolver; print({'pyinfra', 'rich', 'rattler'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
