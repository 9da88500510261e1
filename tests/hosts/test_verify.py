"""`verify`: with stand-ins for a GPU, and with real compilers and frameworks on the CPU."""

from xml.etree import ElementTree

import pytest

from tests.lab import gpus, macs, standins
from tests.lab.cli import Gpurig
from tests.lab.looking import look

CUDA = "/usr/local/cuda-12.2"


def verify(gpurig, *options, hosts="gpu1", status=0):
    return gpurig.run("verify", hosts, "--json", *options, status=status)


def outcomes(outcome, rung=None):
    return {
        (each["rung"], each["subject"]): each["outcome"]
        for each in outcome.host["checks"]
        if rung in (None, each["rung"])
    }


def errors(outcome):
    return [
        (each["id"], each["evidence"]) for each in outcome.host["findings"] if each["severity"] == "error"
    ]


def small_stack(gpurig, before="", after=""):
    gpurig.stack(
        f'{before}\n[[cuda]]\nversion = "12.2"\narchive = "toolkit"\ncudnn = {{ version = "8.9.7", archive = "cudnn" }}\n'
        f'[bazel]\nversion = "6.5.0"\narchive = "bazel"\n{after}',
        toolkit=gpus.emulating_toolkit("12.2"),
        cudnn=standins.cudnn("8.9.7"),
        bazel=standins.bazel("6.5.0"),
    )


@pytest.fixture(scope="module")
def two_cards(module_lab, tmp_path_factory):
    host, gpurig = module_lab.start(), Gpurig(module_lab, tmp_path_factory.mktemp("verify"))
    gpus.give_gpus(host, "Tesla T4", "Tesla T4")
    small_stack(gpurig)
    gpurig.apply()
    return host, gpurig


@pytest.fixture
def rig(two_cards):
    small_stack(two_cards[1])
    yield two_cards
    two_cards[0].ssh("rm -f /etc/broken-gpu")


def test_every_rung_passes_on_every_gpu_and_nothing_is_left(rig):
    host, gpurig = rig
    before = host.ssh("find /home /tmp")
    outcome = verify(gpurig, "--junit", "out.xml", "--html", "out.html")
    assert list(outcomes(outcome).items()) == [
        (name, "passed")
        for name in [
            ("cards", ""),
            ("driver", ""),
            ("nvcc", "CUDA 12.2"),
            ("kernel", "compiled with CUDA 12.2"),
            ("kernel", "run with CUDA 12.2 on GPU 0, Tesla T4"),
            ("kernel", "run with CUDA 12.2 on GPU 1, Tesla T4"),
            ("cudnn", "of CUDA 12.2"),
            ("bazel", ""),
            ("shell", "ops"),
        ]
    ]
    assert (outcome.host["first_broken"], outcome.findings) == (None, [])
    assert host.ssh("find /home /tmp") == before
    assert ElementTree.parse(gpurig.folder / "out.xml").getroot().get("tests") == "9"
    assert "every result is right" in (gpurig.folder / "out.html").read_text()


@pytest.mark.parametrize(
    ("how", "identity", "evidence"),
    [
        ("query", "device-query-fails", "no CUDA-capable device"),
        ("launch", "kernel-fails", "launch: CUDA error 209"),
        ("block", "kernel-fails", "result 999936 is -nan, and should be"),
    ],
)
def test_one_bad_card_is_named(rig, how, identity, evidence):
    host, gpurig = rig
    host.write("/etc/broken-gpu", f"{how} 1")
    outcome = verify(gpurig, status=1)
    assert list(outcomes(outcome, "kernel").values()) == ["passed", "passed", "failed"]
    ((found, said),) = errors(outcome)
    assert (found, evidence in said, "GPU 1" in said) == (identity, True, True)


def test_a_broken_driver_is_the_first_rung_and_stops_what_stands_on_it(rig):
    host, gpurig = rig
    host.ssh("echo 535.54.03 >/sys/module/nvidia/version")
    shown = gpurig.run("verify", "gpu1", "--junit", "out.xml", status=1).stdout
    host.ssh(f"echo {gpus.DRIVER} >/sys/module/nvidia/version")
    assert "gpu1: failed, first at driver" in shown
    assert "not run  kernel  run with CUDA 12.2: the driver failed" in shown
    (failure,) = ElementTree.parse(gpurig.folder / "out.xml").iter("failure")
    assert failure.get("type") == "driver-version-mismatch"


@pytest.mark.parametrize(
    ("damage", "rung", "identity"),
    [
        (f"rm -r {CUDA}", "nvcc", "toolkit-missing"),
        ("ln -sfn /tmp /usr/local/cuda", "nvcc", "cuda-link-wrong"),
        (f"sed -i 's/MINOR 9/MINOR 6/' {CUDA}/include/cudnn_version.h", "cudnn", "cudnn-header-differs"),
        ("rm /usr/local/bin/bazel", "bazel", "bazel-wrong"),
        ("rm /usr/local/etc/gpurig/profile.sh", "shell", "profile-not-loaded"),
    ],
)
def test_apply_mends_a_broken_rung(rig, damage, rung, identity):
    host, gpurig = rig
    host.ssh(damage)
    outcome = verify(gpurig, status=1)
    assert (outcome.host["first_broken"], errors(outcome)[0][0]) == (rung, identity)
    assert "apply" in outcome.host["findings"][0]["fix"]
    gpurig.apply()
    verify(gpurig)


def test_each_users_real_login_shell_is_asked(rig):
    host, gpurig = rig
    shells = ["zsh", "fish", "tcsh", "dash"]
    host.ssh(
        "; ".join(
            [
                *(f"useradd -m -s $(which {shell}) {shell}" for shell in shells),
                "useradd -m -s /usr/sbin/nologin job",
            ]
        )
    )
    small_stack(gpurig, after=f"[profile]\nusers = {[*shells, 'job', 'guest']}")
    gpurig.apply()
    host.ssh(
        "mkdir -p /opt/x; echo >/opt/x/nvcc; chmod +x /opt/x/nvcc; echo 'PATH=/opt/x:$PATH' >/home/zsh/.zshrc"
    )
    host.ssh("echo '[[ $- != *i* ]] || exec true' >>/home/guest/.bash_profile")
    outcome = verify(gpurig, status=1)
    assert list(outcomes(outcome, "shell").values()) == [
        "failed",
        "passed",
        "passed",
        "passed",
        "not run",
        "passed",
    ]
    assert errors(outcome) == [
        ("command-shadowed", f"The login shell of zsh finds /opt/x/nvcc, and not {CUDA}/bin/nvcc.")
    ]


def test_without_a_gpu_its_rungs_are_not_run_unless_one_is_due(host, gpurig):
    small_stack(gpurig, 'prefix = "~/gpu"')
    gpurig.apply("guest@gpu1")
    not_run = [
        name for name, outcome in outcomes(verify(gpurig, hosts="guest@gpu1")).items() if outcome != "passed"
    ]
    assert not_run == [("cards", ""), ("driver", ""), ("kernel", "run with CUDA 12.2")]
    assert verify(gpurig, "--min-gpus", "1", hosts="guest@gpu1", status=1).findings == ["gpu-missing"]
    small_stack(gpurig, 'prefix = "~/gpu"\ngpus = ["Tesla T4"]')
    assert verify(gpurig, hosts="guest@gpu1", status=1).host["first_broken"] == "cards"
    assert "is not a folder" in gpurig.run("verify", "gpu1", "--html", "no/such.html", status=2).stderr


@pytest.fixture(scope="module")
def with_torch(two_cards):
    """An environment that was made by hand, around the host's own Python and NumPy."""
    host, _ = two_cards
    host.ssh(
        "apt-get -qq update && DEBIAN_FRONTEND=noninteractive apt-get -qq -y --no-install-recommends install python3-numpy"
    )
    host.ssh("python3 -m venv --without-pip --system-site-packages ~/e", "ops")
    host.write(
        host.ssh("echo ~/e/lib/*/site-packages/torch.py", "ops")
        .strip()
        .replace("*", host.ssh("ls ~/e/lib", "ops").strip()),
        gpus.TORCH,
    )


def test_the_gpus_numbers_are_compared_and_timed(rig, with_torch):
    _, gpurig = rig
    gpurig.stack('[env.e]\npath = "~/e"')
    outcome = verify(gpurig)
    assert list(outcomes(outcome, "numbers").values()) == ["passed"] * 3
    timings = outcome.host["timings"]
    assert [(each["gpu"][:5], each["operation"]) for each in timings] == [
        (f"GPU {index}", name) for index in (0, 1) for name in ("matrix product", "convolution")
    ]
    assert all(each["speed_up"] == round(each["cpu_seconds"] / each["gpu_seconds"], 1) for each in timings)


@pytest.mark.parametrize(
    ("how", "identity", "evidence"),
    [
        ("hidden", "cpu-fallback", "PyTorch sees no GPU"),
        pytest.param("moved", "cpu-fallback", "the result is on the CPU", marks=pytest.mark.slow),
        pytest.param("wrong", "numbers-wrong", "value 1048575 is", marks=pytest.mark.slow),
        pytest.param("nan", "numbers-wrong", "value 1048575 is nan", marks=pytest.mark.slow),
    ],
)
def test_a_gpu_that_is_not_used_or_computes_wrongly_fails(rig, with_torch, how, identity, evidence):
    host, gpurig = rig
    gpurig.stack('[env.e]\npath = "~/e"')
    host.write("/etc/broken-gpu", f"{how} 1")
    outcome = verify(gpurig, status=1)
    assert list(outcomes(outcome, "numbers").values()) == ["passed", "passed", "failed"]
    ((found, said),) = errors(outcome)
    assert (found, evidence in said) == (identity, True)


@pytest.mark.slow
def test_another_packages_cpu_build_does_not_excuse_a_cpu_fallback(rig, with_torch):
    host, gpurig = rig
    host.ssh("cd e/lib/*/site-packages && mkdir faiss_cpu-1.9.dist-info", "ops")
    gpurig.stack('[env.e]\npath = "~/e"\npackages = ["faiss-cpu"]')
    host.write("/etc/broken-gpu", "hidden 1")
    assert [identity for identity, _ in errors(verify(gpurig, status=1))] == ["cpu-fallback"]


# Loaded as Python starts. It spoils one value of each matrix product.
SPOILERS = {
    "tensorflow": "import tensorflow as m; tf = getattr(getattr(m, 'compat', None), 'v1', m); real = tf.matmul; tf.matmul = lambda a, b: real(a, b) + error()",
    "theano": "import os; os.environ['THEANO_FLAGS'] = 'floatX=float32'; from theano import tensor; real = tensor.dot; tensor.dot = lambda a, b: real(a, b) + error()",
    "jax": "import jax.numpy as m; real = m.matmul; m.matmul = lambda a, b: real(a, b) + error()",
}
ERROR = "import numpy\ndef error():\n    array = numpy.zeros((1024, 1024), 'float32')\n    array[3, 5] = float('{}')\n    return array\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("framework", "table"),
    [
        ("tensorflow", 'python = "3.6"\npackages = ["tensorflow"]\nas_of = 2018-06-01'),
        ("theano", 'python = "2.7"\npackages = ["Theano==0.9.0"]\nas_of = 2017-06-01'),
        ("jax", 'packages = ["jax"]'),
        ("tensorflow", 'packages = ["tensorflow"]'),
    ],
    ids=["tensorflow 1.8", "theano", "jax", "tensorflow"],
)
def test_a_real_framework_passes_on_the_cpu_and_fails_on_wrong_numbers(host, gpurig, framework, table):
    gpurig.stack(f"[env.e]\n{table}")
    gpurig.apply()
    outcome = verify(gpurig)
    assert list(outcomes(outcome, "numbers").values()) == ["passed", "not run"]
    assert [each["gpu"] for each in outcome.host["timings"]] == [None, None]
    look(gpurig, "doctor", "gpu1", status=0)

    site = host.ssh("ls -d /usr/local/envs/e/lib/python?.*/site-packages | tail -n 1").strip()
    for error in ("1", "nan"):
        host.write(f"{site}/sitecustomize.py", ERROR.format(error) + SPOILERS[framework])
        ((identity, evidence),) = errors(verify(gpurig, status=1))
        assert (identity, "value 3077 is" in evidence) == ("numbers-wrong", True)

    host.ssh(f"rm {site}/sitecustomize.py*")
    gpus.give_gpus(host, "Tesla T4")
    host.ssh("rm /usr/local/lib/libcuda.so* /usr/local/lib/libnvidia*; ldconfig")
    gpurig.stack('[env.e]\npath = "/usr/local/envs/e"')
    assert errors(verify(gpurig, status=1))[0][0] == "cpu-fallback"


@pytest.mark.slow
@pytest.mark.parametrize(("version", "cudnn"), [("12.9", 'cudnn = "9.10.2"'), ("13.0", "")])
def test_the_programs_compile_with_a_real_nvcc(host, gpurig, version, cudnn):
    gpurig.stack(
        f'[[cuda]]\nversion = "{version}"\nsource = "conda-forge"\ncomponents = ["cuda-nvcc-impl", "cuda-cudart-dev"]\n{cudnn}'
    )
    gpurig.apply()
    outcome = verify(gpurig)
    assert list(outcomes(outcome, "kernel").values()) == ["passed", "not run"]
    assert not cudnn or "header, library and loader have 9.10.2" in outcome.stdout
    assert look(gpurig, "doctor", "gpu1", "--json").findings == []

    host.pretend(gpus=[gpus.T4], modules=["nvidia:580.65.06"])
    gpus.unpack(host, "/usr/local/bin", {"nvidia-smi": gpus.smi("Tesla T4", driver="580.65.06")})
    ((identity, evidence),) = errors(verify(gpurig, status=1))
    assert (identity, "CUDA driver version is insufficient" in evidence) == ("device-query-fails", True)


def test_on_a_mac_only_bsds_options_are_used(lab, gpurig):
    host = macs.start(lab)
    gpurig.stack(
        '[[cuda]]\nversion = "10.0"\narchive = "cuda"\ncudnn = { version = "7.5.0", archive = "cudnn" }',
        cuda=macs.dmg("10.0"),
        cudnn=macs.cudnn("7.5.0"),
    )
    gpurig.apply()
    shown = look(gpurig, "doctor", "gpu1", status=0).stdout
    assert all(
        text in shown for text in ("GT 650M", "CUDA 10.0 in /Developer/NVIDIA/CUDA-10.0", "cuDNN 7.5.0")
    )
    # The stand-in's nvcc builds nothing.
    outcome = verify(gpurig, status=1)
    assert [rung for (rung, _), result in outcomes(outcome).items() if result != "passed"] == ["kernel"]
    assert macs.refused(host) == ""


def test_apply_ends_by_checking_what_it_changed(host, gpurig):
    small_stack(gpurig)
    members = standins.cudnn_members("8.9.7")
    mixed = {
        name.replace("so.8.9.7", "so.8.2.4"): content
        for name, content in members.items()
        if not isinstance(content, standins.LinkTo)
    }
    (gpurig.folder / "cudnn").write_bytes(standins.tar(mixed))
    host.ssh("echo return >~/.bash_profile", "ops")
    found = {each["id"]: each["severity"] for each in gpurig.apply(status=1).host["findings"]}
    # Whether the host's gcc suits this toolkit depends on Debian's release.
    found.pop("compiler-too-new", None)
    assert found == {"cudnn-header-differs": "error", "profile-not-loaded": "warning"}
