"""The decisions around a build: what it needs, who makes it, and what its record may say."""

import subprocess
import tomllib
from types import SimpleNamespace

import pytest
from gevent.event import Event
from hypothesis import given
from hypothesis import strategies as st

from gpurig.deploys.builds import board
from gpurig.deploys.builds.board import Board, Member
from gpurig.deploys.builds.probes import CpuProbe, Room
from gpurig.deploys.builds.record import Fit, Record, read_record
from gpurig.deploys.builds.tensorflow_answers import Answers
from gpurig.errors import HostError, ImpossibleStack, InputError
from gpurig.resolve.machine import Machine
from gpurig.resolve.resolver import resolve
from gpurig.script import call, library
from gpurig.sources.download import Download
from gpurig.stack.loader import parse

KEY = "0" * 64
FITS = st.builds(
    Fit,
    st.sets(st.sampled_from(["3.5", "6.1", "8.6", "12.0"]), min_size=1).map(lambda each: tuple(sorted(each))),
    st.sets(st.sampled_from(["sse4.2", "avx", "avx2"])).map(lambda each: tuple(sorted(each))),
)


def fit(text, *gpus, system=("ubuntu", "22.04")):
    return resolve(parse(tomllib.loads(text.replace("; ", "\n"))), Machine(*system, gpus=gpus))


def test_pytorch_takes_a_cuda_that_its_makers_use_and_the_hosts_cards():
    target = fit(
        "[env.a.build.pytorch]; version = '2.6.0'; [env.a.build.torchvision]; version = '0.21.0'",
        "T4",
        "A100",
    )
    (env,) = target.envs
    assert (env.cuda, env.python, env.pytorch.capabilities) == ("12.4", "3.12", ("7.5", "8.0"))
    assert target.toolkits[0].cudnn.version.startswith("9.")
    assert env.constraints == env.extra_packages == ()
    assert fit("[env.a.build.pytorch]; version = '2.3.1'", "Tesla K80").envs[0].cuda == "11.8"


def test_torchvision_alone_brings_its_pytorch_and_that_wheels_cuda():
    vision = "[env.a.build.torchvision]; version = '0.21.0'"
    target = fit(vision, "A100")
    (env,) = target.envs
    assert (env.constraints, env.extra_packages, env.cuda) == (("torch==2.6.0",), ("torch",), "12.4")
    assert target.toolkits[0].cudnn is None
    (cpu,) = fit(vision).envs
    assert (cpu.cuda, cpu.torch_backend) == (None, "cpu")
    (older,) = fit("[env.a]; cuda = '11.8'; " + vision, "A100").envs
    assert (older.cuda, older.torch_backend) == ("11.8", "cu118")


def test_field_case_23_a_packaged_torchvision_is_the_one_that_accepts_the_build():
    stack = "[env.a]; packages = ['{}']; [env.a.build.pytorch]; version = '2.5.1'"
    assert fit(stack.format("torchvision"), "A100").envs[0].constraints == ("torchvision==0.20.1",)
    with pytest.raises(ImpossibleStack, match="would bring another PyTorch over the build"):
        fit(stack.format("torchvision==0.21.0"), "A100")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            "[env.a]; packages = ['torch']; [env.a.build.pytorch]; version = '2.6.0'",
            "take torch out of env.a",
        ),
        ("[env.a]; conda = ['pytorch']; [env.a.build.pytorch]; version = '2.6.0'", "overwrite each other"),
        (
            "[env.a]; conda = ['torchvision']; [env.a.build.pytorch]; version = '2.6.0'",
            "Build torchvision too",
        ),
        (
            "[env.a]; packages = ['torch==2.5.1']; [env.a.build.torchvision]; version = '0.21.0'",
            "torch==2.6.0",
        ),
        ("[env.a.build]; pytorch.version = '2.5.1'; torchvision.version = '0.21.0'", "is for torch==2.6.0"),
        ("[env.a.build]; pytorch.version = '2.6.0'; tensorflow.version = '2.4.0'", "has one toolkit"),
        ("[env.a.build.pytorch]; version = '9.9'", "no release of that series"),
        ("[env.a.build.tensorflow]; version = '2.14.1'; features.jemalloc = true", "gone from 1.12 on"),
        ("[env.a.build.tensorflow]; version = '2.14.1'; features.tpu = true", "'xla', 'mkl'"),
        (
            "[env.a.build.tensorflow]; version = '2.14.1'; ref = '--upload-pack=x'",
            "expected a branch or a tag",
        ),
        ("[env.a.build.tensorflow]; version = '2.14.1'; patches = ['absent']", "there is no file"),
        ("[env.a.build.tensorflow]; version = '2.14.1'; variables = { 'A B' = '1' }", "environment variable"),
        ("[env.a.build]", "name what to build"),
        ("builds.user = 'root'", "do not run as root"),
        ("builds.remote_executor = 'https://me:hunter2@host'", "takes a grpc"),
        ("builds.remote_cache = 'ftp://me:hunter2@host'", "expected an http"),
    ],
)
def test_what_cannot_be_built_is_refused(text, cause):
    with pytest.raises(InputError) as refusal:
        fit(text, "A100")
    assert cause in str(refusal.value) and "hunter2" not in str(refusal.value)


def answers(version, card, more=""):
    target = fit(f"[env.a.build.tensorflow]; version = '{version}'; {more}", card)
    build, (toolkit,) = target.envs[0].tensorflow, target.toolkits
    for_cards = Fit(build.capabilities, ("avx",))
    return Answers(build, for_cards, toolkit, "/cuda", toolkit.cudnn.version, "/python", "3.9", False, False)


def test_each_era_is_told_of_cuda_and_of_features_in_its_own_words():
    old = answers("1.1.0", "Tesla K80", "features = { gcp = true, jemalloc = false }").variables()
    assert [old[name] for name in ("TF_CUDNN_VERSION", "TF_NEED_GCP", "TF_NEED_JEMALLOC")] == ["5", "1", "0"]
    assert "-mavx" in old["CC_OPT_FLAGS"] and "native" not in old["CC_OPT_FLAGS"]
    middle = answers("1.15.0", "V100", "features = { mkl = true, s3 = false }")
    assert {"--config=mkl", "--define=no_aws_support=true"} <= set(middle.flags())
    assert '.tf_configure.bazelrc=TF_CUDA_PATHS="/cuda"' in middle.expected()
    new = answers("2.22.1", "H100")
    assert new.build.bazel is None and "TF_CUDA_PATHS" not in new.variables()
    assert [new.variables()[f"HERMETIC_{name}_VERSION"].count(".") for name in ("CUDA", "CUDNN")] == [2, 2]
    assert {"--config=cuda_wheel", "--repo_env=WHEEL_NAME=tensorflow"} <= set(new.flags())


@given(FITS, st.lists(st.from_regex(r"[a-z][a-z0-9.+-]{0,9}\.whl", fullmatch=True), max_size=3))
def test_a_record_reads_back(fit, names):
    record = Record(KEY, fit, tuple(Download(name, "", KEY, 7) for name in names))
    assert read_record(f"{record}\n", "here") == record


@given(st.text(max_size=20), st.integers(0, 200))
def test_an_altered_record_is_refused_or_names_only_plain_files(text, at):
    whole = str(Record(KEY, Fit(("8.6",), ("avx",)), (Download("a.whl", "", KEY, 7),)))
    record = read_record(whole[: at + 17] + text + whole[at + 17 :], "here")
    assert not record or not any("/" in file.name or file.name.startswith(".") for file in record.files)


def test_a_record_of_a_later_format_is_not_taken_for_damage():
    with pytest.raises(HostError, match="newer gpurig"):
        read_record("gpurig-wheels 2\n", "here")


def test_cpu_features_have_one_name_on_linux_and_macos():
    linux, mac = "flags : fpu sse4_1 avx avx2 fma md_clear", "FPU SSE4.1 AVX1.0 FMA\nSMEP AVX2"
    assert CpuProbe().read(linux) == CpuProbe().read(mac) == {"sse4.1", "avx", "avx2", "fma"}


class Peer:
    def __init__(self, name, peers):
        self.host, self.peers, self.ended = SimpleNamespace(name=name), peers, Event()
        peers.append(self)


def fleet(*hosts):
    """Each host is the fields of its member, or None for one that never says anything."""
    peers, shared = [], Board()
    members = []
    for number, fields in enumerate(hosts):
        peer = Peer(f"gpu{number}", peers)
        if fields is not None:
            members.append(Member(peer, "/wheel", KEY, **{"needs": Fit(("8.6",)), "lacking": True, **fields}))
            shared.announce(peer, members[-1:])
    return shared, members


@given(
    st.lists(st.tuples(FITS, st.sampled_from(["lacks", "holds", "builds"])), min_size=1, max_size=6),
    st.integers(0, 9),
)
def test_every_host_gets_a_wheel_that_runs_on_it_from_at_most_one_new_build(hosts, named):
    states = {
        "lacks": lambda needs: {},
        "holds": lambda needs: {"lacking": False, "holds": Record(KEY, needs)},
        "builds": lambda needs: {"room": Room(1, 1, 0, 1, Record(KEY, needs), running=True)},
    }
    builder = f"gpu{named}" if named < len(hosts) else None
    shared, members = fleet(
        *({"needs": needs, "builder": builder, **states[state](needs)} for needs, state in hosts)
    )
    orders = {member: shared.order_for(member) for member in members if member.lacking}
    for member, order in orders.items():
        assert not order.fit.fault(member.needs)
        assert order.done.is_set() or shared.order_for(order.maker) is order
        assert not order.done.is_set() or shared.order_for(order.maker) is None
    new = {order for order in orders.values() if order.is_new and order.fit != order.maker.building}
    assert len(new) <= 1
    assert all(order.maker.host == builder for order in new if builder)


def test_the_builder_is_able_then_has_begun_then_is_largest():
    begun = {"room": Room(1, 1, 0, 1, Record(KEY, Fit()), running=False)}
    for hosts in (
        [{"jobs": 2}, {"jobs": 8}, {"jobs": 8}],
        [{"jobs": 8}, begun],
        [{"jobs": 8, "obstacle": "full"}, {}],
    ):
        shared, members = fleet(*hosts)
        assert {shared.order_for(member).maker.host for member in members} == {"gpu1"}


def test_a_hung_host_holds_the_others_up_only_so_long(monkeypatch):
    monkeypatch.setattr(board, "PATIENCE", 0.1)
    shared, (member,) = fleet(None, {})
    assert shared.order_for(member).maker is member
    shared, (member,) = fleet(None, {"builder": "gpu0"})
    with pytest.raises(HostError, match="gpu0 did not answer"):
        shared.order_for(member)


def shell(script, folder):
    program = f"{library('engine', 'facts', 'operations', 'deploys/builds')}\nset -eu\n{call('enter_build', str(folder))}\n{script}"
    return subprocess.run(["sh"], input=program, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("log", "first"),
    [
        ("a.cc:1:2: warning: error: no\nERROR: BUILD:3: Compiling b.cc failed\nnoise\nb.cc:4:1: fatal error: x.h: No such file\n", ["ERROR: BUILD:3: Compiling b.cc failed", "b.cc:4:1: fatal error: x.h: No such file"]),
        ("  [3/9] c++ a.cpp\n  FAILED: a.o\n  c++ -c a.cpp\n  a.cu(7): error: bad\n", ["  FAILED: a.o", "  a.cu(7): error: bad"]),
        ("ERROR: Linking failed\n/usr/bin/ld: cannot find -lx\nclang: error: linker command failed\n", ["ERROR: Linking failed", "/usr/bin/ld: cannot find -lx"]),
        ("INFO: Loading\nERROR: no such package 'x'\n", ["ERROR: no such package 'x'", "later"]),
        ("ERROR: fetch of 'nccl'\n" + "\tFile 'a.bzl'\n" * 9 + "Error in fail: no such CUDA\n", ["ERROR: fetch of 'nccl'", "Error in fail: no such CUDA"]),
        ("Traceback (most recent call last):\nModuleNotFoundError: No module named 'yaml'\n", ["ModuleNotFoundError: No module named 'yaml'", "later"]),
    ],
)  # fmt: skip
def test_the_first_error_of_each_build_tool_is_found(tmp_path, log, first):
    (tmp_path / "log").write_text(log + "later\n" * 50 + "ERROR: Build did NOT complete successfully\n")
    assert shell("first_error log", tmp_path).stdout.splitlines()[:2] == first


@pytest.mark.parametrize(
    ("configure", "cause"),
    [
        (
            "echo 'Do you wish to build with TPUs? [Y/n]: '",
            "no answer to: Do you wish to build with TPUs? [Y/n]",
        ),
        ("while echo 'Invalid path to CUDA'; do :; done; exit 1", "gpurig-cause: Invalid path to CUDA"),
        ("echo 'Please upgrade your bazel'", ".tf_configure.bazelrc lacks build --config=cuda"),
    ],
)
def test_a_configure_that_asks_loops_or_gives_up_quietly_is_a_failure(tmp_path, configure, cause):
    (tmp_path / "source").mkdir()
    (tmp_path / "source/configure").write_text(configure)
    result = shell(call("tensorflow_configure", ".tf_configure.bazelrc=build --config=cuda"), tmp_path)
    assert result.returncode and cause in result.stdout + result.stderr


@pytest.mark.parametrize(
    ("files", "target"),
    [
        ({"BUILD": 'name = "build_pip_package"'}, "pip_package:build_pip_package"),
        ({"BUILD": "", "v2/BUILD": 'name = "wheel"'}, "pip_package/v2:wheel"),
        ({"BUILD": 'name = "build_pip_package_py"\nname = "wheel"'}, "pip_package:wheel"),
    ],
)
def test_the_checkout_says_which_target_makes_the_wheel(tmp_path, files, target):
    for name, text in files.items():
        file = tmp_path / "source/tensorflow/tools/pip_package" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    script = 'bazel() { echo "$@"; }; jobs=2; tensorflow_target; tensorflow_build --jobs --config=opt'
    assert shell(script, tmp_path).stdout == f"build --jobs=2 --config=opt //tensorflow/tools/{target}\n"


def test_field_case_19_an_exact_bazel_for_each_release_and_the_host_checks_the_sources(tmp_path):
    assert (
        fit("[env.a.build.tensorflow]; version = '1.5.0'; [bazel]; version = '0.10.0'", "V100")
        .envs[0]
        .tensorflow.bazel.version
        == "0.8.0"
    )
    (tmp_path / "source").mkdir()
    (tmp_path / "source/.bazelversion").write_text("6.1.0\r\n# a note\n")
    assert shell("bazel_is_wanted 6.1.0", tmp_path).returncode == 0
    assert "asks for Bazel 6.1.0, not 6.5.0" in shell("bazel_is_wanted 6.5.0", tmp_path).stderr
