"""The compiler that each release gets on each system, and what each era's build is told."""

import subprocess
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpurig.catalog import tables
from gpurig.catalog.rows import CompilerRange, System
from gpurig.catalog.rows import TestedBuild as TensorFlowRow
from gpurig.deploys.builds.record import Fit
from gpurig.deploys.builds.tensorflow_answers import Answers
from gpurig.errors import ImpossibleStack
from gpurig.operations.action_counter import ActionCounter
from gpurig.resolve.machine import Machine
from gpurig.resolve.resolver import resolve
from gpurig.script import call, library
from gpurig.stack.loader import parse
from gpurig.versions import numbers

CATALOG = tables.Catalog()
RELEASES = sorted({row.version for row in CATALOG.rows(TensorFlowRow)})


def resolve_build(version, system="ubuntu:22.04", gpu=None, project="tensorflow", options="", **machine):
    text = f"[env.a]\n{'' if gpu else 'cuda = "none"'}\n[env.a.build.{project}]\nversion = '{version}'\n{options}"
    machine = Machine(*system.split(":"), gpus=(gpu,) if gpu else (), **machine)
    return resolve(parse(tomllib.loads(text)), machine, CATALOG)


def get_compiler_row(target):
    return next(choice for choice in target.choices if choice.subject == "env.a compiler")


def create_answers(version, gpu, options=""):
    target = resolve_build(version, gpu=gpu, options=options)
    build, (toolkit,) = target.envs[0].tensorflow, target.toolkits
    is_clang = build.compiler.family == "clang"
    return Answers(
        build,
        Fit(build.capabilities),
        toolkit,
        "/cuda",
        toolkit.cudnn.version,
        "/python",
        "3.12",
        is_clang,
        False,
    )


@pytest.mark.parametrize(
    ("project", "version", "system", "gpu", "expected"),
    [
        ("tensorflow", "1.11.0", "debian:12", None, "gcc 8.5 from conda-forge, for glibc 2.17"),
        ("tensorflow", "1.15.0", "ubuntu:18.04", "V100", "gcc 7"),
        # Its gcc 7 package would do, but its glibc 2.31 declares gettid.
        ("tensorflow", "1.15.0", "ubuntu:20.04", "V100", "gcc 7.5 from conda-forge, for glibc 2.17"),
        ("tensorflow", "1.8.0", "ubuntu:18.04", "P100", "gcc 6"),
        ("tensorflow", "1.8.0", "debian:12", "P100", "none"),
        ("tensorflow", "2.14.1", "debian:12", None, "gcc 12"),
        ("tensorflow", "2.14.1", "debian:12", "A100", "gcc 11.4 from conda-forge, for glibc 2.17"),
        ("tensorflow", "2.17.0", "ubuntu:22.04", "A100", "gcc 12.4 from conda-forge, for glibc 2.17"),
        ("tensorflow", "2.18.0", "debian:12", "A100", "Clang 17 from conda-forge, for glibc 2.28"),
        ("tensorflow", "2.20.0", "ubuntu:18.04", None, "Clang 18 from conda-forge, for glibc 2.17"),
        ("pytorch", "2.12.0", "ubuntu:20.04", None, "gcc 11.4 from conda-forge, for glibc 2.28"),
        ("pytorch", "2.12.0", "debian:12", None, "gcc 12"),
    ],
)
def test_resolve_shows_the_compiler_of_each_release_on_each_system(project, version, system, gpu, expected):
    assert get_compiler_row(resolve_build(version, system, gpu, project)).value == expected


def test_the_hosts_actual_gcc_overrides_the_catalogs():
    sources = [
        resolve_build("2.12.0", "rocky:9", project="pytorch", gcc=gcc).envs[0].pytorch.compiler.source
        for gcc in ("11.2.1", "11.5.0")
    ]
    assert sources == ["conda-forge", "system"]


def test_a_release_without_a_possible_compiler_names_each_constraint():
    reason = get_compiler_row(resolve_build("1.8.0", "debian:12", "P100")).reason
    assert (
        "takes gcc 4.8 to 7" in reason
        and "nvcc 9.0 takes gcc 6 at most" in reason
        and "host has gcc 12" in reason
    )


@given(
    st.sampled_from(RELEASES), st.sampled_from([row for row in CATALOG.rows(System) if row.glibc >= "2.17"])
)
def test_every_cpu_build_gets_a_compiler_within_its_releases_range(version, system):
    (limits,) = [
        row for row in CATALOG.rows(CompilerRange) if row.package == "tensorflow" and version in row.versions
    ]
    compiler = resolve_build(version, f"{system.os}:{system.os_version}").envs[0].tensorflow.compiler
    assert numbers(compiler.sysroot) <= numbers(system.glibc)
    if limits.clang:
        assert (compiler.family, compiler.version) == ("clang", limits.clang)
    else:
        assert numbers(limits.min_gcc)[0] <= numbers(compiler.version)[0] <= numbers(limits.max_gcc)[0]
        assert numbers(compiler.sysroot or system.glibc) <= numbers(limits.max_glibc or "99")


@pytest.mark.parametrize("version", ["2.17.0", "2.18.0"])
def test_blackwell_is_refused_before_2_19_and_only_later_releases_are_suggested(version):
    with pytest.raises(ImpossibleStack, match=r"accept capabilities up to 9\.0") as refusal:
        resolve_build(version, gpu="RTX 5090")
    assert "2.18" not in str(refusal.value).replace(f"TensorFlow {version}", "")


def test_blackwell_gets_nvcc_cudnn_9_7_and_ptx_for_the_newest_capability():
    answers = create_answers("2.20.0", "RTX 5090", 'capabilities = ["8.6", "12.0"]')
    assert numbers(answers.cudnn) >= (9, 7) and numbers(answers.toolkit.version) >= (12, 8)
    expected = {
        "--@local_config_cuda//:cuda_compiler=nvcc",
        "--repo_env=HERMETIC_CUDA_COMPUTE_CAPABILITIES=sm_86,compute_120",
    }
    assert expected <= set(answers.flags())
    assert create_answers("2.20.0", "H100").cuda_compiler == "clang"


@pytest.mark.parametrize(
    ("version", "cuda", "expected"),
    [
        ("2.18.0", "12.6", "12.6.1"),
        ("2.19.0", "12.8", "12.8.0"),
        ("2.20.0", "12.2", "12.2.0"),
        ("2.21.0", "12.9", "12.9.1"),
    ],
)
def test_the_hermetic_rules_are_told_a_cuda_release_that_they_list(version, cuda, expected):
    assert (
        create_answers(version, "H100", f'cuda = "{cuda}"').variables()["HERMETIC_CUDA_VERSION"] == expected
    )


def test_a_cuda_that_the_hermetic_rules_reject_is_refused_unless_the_source_is_a_fork():
    with pytest.raises(ImpossibleStack, match=r"know CUDA 11\.8 to 12\.8"):
        resolve_build("2.20.0", gpu="H100", options='cuda = "12.9"')
    assert (
        resolve_build("2.20.0", gpu="H100", options='cuda = "12.9"\nref = "cuda-12.9"').envs[0].cuda == "12.9"
    )


def test_2_21_uses_the_local_clang_and_its_own_bazel():
    answers = create_answers("2.21.0", "H100")
    assert {"--config=clang_local", "--crosstool_top=@local_config_cuda//crosstool:toolchain"} <= set(
        answers.flags()
    )
    assert answers.build.bazel.version == "7.7.0"
    assert "--config=clang_local" not in create_answers("2.20.0", "H100").flags()


def test_1_5_gets_an_empty_android_answer_and_1_7_gets_bazel_0_10():
    values = [
        create_answers(version, "P100").variables()["TF_SET_ANDROID_WORKSPACE"]
        for version in ("1.5.0", "1.6.0")
    ]
    assert values == ["", "0"]
    assert create_answers("1.7.0", "P100").build.bazel.version == "0.10.0"


@pytest.mark.parametrize(
    ("version", "feature", "cause"),
    [
        *(("1.12.0", f"{name} = false", "no option that excludes") for name in ("gcp", "hdfs", "s3")),
        ("2.22.1", "mkl = true", "gone from 2.22"),
    ],
)
def test_a_feature_switch_that_the_release_ignores_is_refused(version, feature, cause):
    with pytest.raises(ImpossibleStack, match=cause):
        resolve_build(version, options=f"features.{feature}")


@pytest.mark.parametrize(
    ("version", "limit"),
    [
        ("1.11.0", "gast<0.3"),
        ("2.3.0", "numpy<1.19"),
        ("2.5.0", "numpy<1.20"),
        ("2.6.0", "numpy<1.20"),
        ("2.12.0", "numpy<1.24"),
    ],
)
def test_a_build_has_the_limits_that_its_wheel_will_have(version, limit):
    assert limit in resolve_build(version).envs[0].constraints


def test_a_runfile_toolkit_is_linked_into_the_hermetic_layout(tmp_path):
    toolkit, links = tmp_path / "cuda 12", tmp_path / "links"
    files = [
        "bin/nvcc",
        "nvvm/bin/cicc",
        "include/cuda.h",
        "lib64/libcudart.so.12",
        "extras/CUPTI/include/cupti.h",
        "extras/CUPTI/lib64/libcupti.so.12",
    ]
    for name in [*files, "lib64/libcudnn.so.8"]:
        (toolkit / name).parent.mkdir(parents=True, exist_ok=True)
        (toolkit / name).write_text(name)
    script = (
        f"{library('deploys/builds')}\nset -eu\n{call('link_hermetic_toolkit', str(toolkit), str(links))}"
    )
    subprocess.run(["sh", "-c", script], check=True)
    (toolkit / "lib64/libcudnn.so.8").unlink()
    subprocess.run(["sh", "-c", script], check=True)
    assert sorted(path.name for path in (links / "lib").iterdir()) == ["libcudart.so.12", "libcupti.so.12"]
    assert (links / "bin/..").resolve() == links
    expected_paths = [
        "bin/nvcc",
        "nvvm/bin/cicc",
        "include/cuda.h",
        "lib/libcudart.so.12",
        "include/cupti.h",
        "lib/libcupti.so.12",
    ]
    assert [(links / name).read_text() for name in expected_paths] == files


def test_progress_has_no_total_while_bazel_still_discovers_actions():
    counter = ActionCounter()
    # From Bazel 0.18 on TensorFlow 1.11.
    assert [counter.format_count(count) for count in ("144/153", "238/243", "600/696")] == [
        "144 actions done",
        "238 actions done",
        "600 actions done",
    ]
    assert [counter.format_count(count) for count in ("700/9000", "800/9000")] == [
        "700 actions done",
        "800 of 9000 actions",
    ]
