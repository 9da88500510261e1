"""PyTorch and torchvision from source."""

import pytest

from tests.lab import macs, standins
from tests.lab.builds import AMPERE, TURING
from tests.lab.debian_source import debian_source
from tests.lab.jobs import ask
from tests.lab.mirror import _Handler

PYTHON = "/usr/local/envs/vision/bin/python"
VISION = (
    "p/pytorch-vision/pytorch-vision_0.21.0.orig.tar.gz",
    "0a4a967bbb7f9810f792cd0289a07fb98c8fb5d1303fae8b63e3a6b05d720058",
)

# Stand-ins that read what the real setup.py files read. PyTorch's own takes hours, and Debian's lacks its submodules.
TORCH = """
import os, pathlib, sys, setuptools
from third_party.part import part
told = {name: os.environ.get(name) for name in ("TORCH_CUDA_ARCH_LIST", "USE_CUDA", "CUDA_HOME", "USE_DISTRIBUTED")}
if "--cmake-only" in sys.argv:
    os.makedirs("build")
    pathlib.Path("build/CMakeCache.txt").write_text(f"USE_CUDA:BOOL={os.environ.get('CMAKE_FINDS_CUDA', 'ON')}")
    sys.exit()
told |= {"user": os.getuid(), "part": part.NAME, "jobs": int(os.environ["MAX_JOBS"])}
pathlib.Path("torch/version.py").write_text(f"cuda = '12.4'\\ntold = {told!r}")
setuptools.setup(name="torch", version=os.environ.get("PYTORCH_BUILD_VERSION", "2.6.0a0"), packages=["torch"])
"""
TORCHVISION = """
import os, pathlib, setuptools, torch
pathlib.Path("torchvision.py").write_text(f"against = {torch.origin!r}; cuda = {os.environ['FORCE_CUDA']}")
setuptools.setup(name="torchvision", version=os.environ["BUILD_VERSION"], py_modules=["torchvision"], install_requires=["torch"])
"""
# GNU ld leaves a shared library's symbols undefined without being asked to.
APPLE_CLANG = """#!/bin/sh
for word; do shift; case $word in -undefined | dynamic_lookup) ;; *) set -- "$@" "$word" ;; esac; done
exec {} "$@"
"""
STACK = """
[[cuda]]
version = "12.4"
archive = "toolkit"
cudnn = {{ version = "9.1.0", archive = "cudnn" }}

[builds]
disk_gb = 1
jobs = 3

[env.vision]
python = "3.12"

[env.vision.build.pytorch]
version = "2.6.0"
repository = "{repository}"
ref = "release/2.6"
variables = {{ USE_DISTRIBUTED = false{variables} }}
{more}

[env.vision.build.torchvision]
version = "0.21.0"
archive = "vision"
"""


def ask_for_a_password(monkeypatch):
    serve = _Handler.do_POST

    def guarded(request):
        if request.headers.get("Authorization") == "Basic bWU6aHVudGVyMg==":
            return serve(request)
        request.send_response(401)
        request.send_header("WWW-Authenticate", "Basic")
        return request.end_headers()

    monkeypatch.setattr(_Handler, "do_POST", guarded)


def publish_torch(mirror, folder):
    (folder / "part").mkdir()
    (folder / "part/part.py").write_text("NAME = 'a submodule'")
    mirror.publish(folder / "part", "v1")
    source = folder / "pytorch"
    (source / "torch").mkdir(parents=True)
    (source / "setup.py").write_text(TORCH)
    (source / "torch/__init__.py").write_text("from . import version\norigin = 'source'\n")
    (source / ".gitmodules").write_text('[submodule "part"]\npath = third_party/part\nurl = ../part.git\n')
    (source / "third_party").mkdir()
    (folder / "part").rename(source / "third_party/part")
    return mirror.publish(source, "release/2.6")[0].replace("://", "://me:hunter2@")


@pytest.mark.slow
def test_field_case_23_torchvision_leaves_a_pytorch_from_source_in_place(host, gpurig, mirror, monkeypatch):
    ask_for_a_password(monkeypatch)
    host.pretend(gpus=[AMPERE, TURING])
    repository, root = publish_torch(mirror, gpurig.folder), "root@gpu1"
    files = {"toolkit": standins.toolkit("12.4"), "cudnn": standins.cudnn("9.1.0")}
    files["vision"] = standins.tar({"vision/setup.py": TORCHVISION})

    def stack(variables="", more=""):
        gpurig.stack(STACK.format(repository=repository, variables=variables, more=more), **files)

    def shown(expression):
        return host.ssh(
            f"cd /; {PYTHON} -c 'import torch, torchvision; print({expression})'", "guest"
        ).strip()

    stack(variables=', CMAKE_FINDS_CUDA = "OFF"')
    assert "left CUDA off" in gpurig.apply(root, status=1).host["error"]
    stack()
    gpurig.repairs(root)
    assert shown("torch.origin, torchvision.against, torchvision.cuda") == "source source 1"
    assert shown("*torch.version.told.values()") == "7.5;8.6 1 /usr/local/cuda-12.4 0 65534 a submodule 3"
    assert host.ssh("grep -rls hunter2 /usr/local/var /usr/local/envs /var/lib/gpurig; true") == ""

    # The same name and version, so only its content tells it from the build.
    packaged = host.path("/opt/torch-2.6.0-py3-none-linux_x86_64.whl")
    packaged.write_bytes(standins.wheel("torch", {"torch/__init__.py": "origin = 'package'"}, "2.6.0"))
    host.ssh(f"{PYTHON} -m pip install -q --force-reinstall /opt/{packaged.name}")
    assert gpurig.repairs(root).changes == [("repair", "/usr/local/envs/vision")]
    assert shown("torch.origin") == "source"

    # A new card changes neither the version nor the key.
    host.pretend(gpus=[AMPERE, TURING, "1b06"])
    assert ("replace", "/usr/local/envs/vision") in gpurig.repairs(root).changes
    assert shown("*torch.version.told.values()").startswith("6.1;7.5;8.6 ")


@pytest.mark.slow
def test_develop_mode_follows_edits_to_the_source_and_never_deletes_them(host, gpurig, mirror):
    repository, source = (
        publish_torch(mirror, gpurig.folder),
        "/usr/local/var/gpurig/build/pytorch-vision/source",
    )
    stack = (
        '[builds]\ndisk_gb = 1\n[env.vision]\npython = "3.12"\ncuda = "none"\n[env.vision.build.pytorch]\n'
        f'version = "2.6.0"\nrepository = "{repository}"\nmode = "develop"\n'
    )
    gpurig.stack(stack + 'ref = "release/2.6"')
    gpurig.repairs()
    host.ssh(f"echo \"origin = 'edited'\" >>{source}/torch/__init__.py", "ops")
    origin = f"{PYTHON} -c 'import torch; print(torch.origin)'"
    assert host.ssh(origin, "guest") == "edited\n"
    gpurig.converged()
    host.ssh(f"rm -r {source}/../develop")
    gpurig.repairs()
    assert host.ssh(origin, "guest") == "edited\n"
    gpurig.stack(stack + 'ref = "refs/tags/release/2.6"')
    gpurig.apply()
    assert host.ssh(origin, "guest") == "source\n"
    assert "edited" in host.ssh(f"cat {source}.gpurig-backup-*/torch/__init__.py")


@pytest.mark.slow
def test_a_mac_builds_pytorch_and_its_job_can_be_followed_and_cancelled(lab, gpurig, mirror):
    host = macs.start(lab)
    for name, real in (("clang", "gcc"), ("clang++", "g++")):
        host.write(f"/usr/bin/{name}", APPLE_CLANG.format(real))
        host.path(f"/usr/bin/{name}").chmod(0o755)
    channel = macs.publish_conda(mirror, ["micromamba >=2,<3"], ["python=3.12", "pip", "uv", "pyelftools"])
    stall = "import os, time\nwhile 'bdist_wheel' in os.sys.argv and not os.path.exists('/var/tmp/go'):\n    time.sleep(0.2)\n"
    source = {
        "setup.py": stall + TORCH,
        "torch/__init__.py": "from . import version",
        "third_party/part/part.py": "NAME = ''",
    }
    gpurig.stack(
        f'mirrors.conda-forge = "{channel}"\nbuilds.disk_gb = 1\n'
        '[[cuda]]\nversion = "10.0"\narchive = "cuda"\ncudnn = { version = "7.5.0", archive = "cudnn" }\n'
        '[env.vision]\npython = "3.12"\n[env.vision.build.pytorch]\nversion = "1.2.0"\ncuda = "10.0"\narchive = "source"\n',
        cuda=macs.dmg("10.0"),
        cudnn=macs.cudnn("7.5.0"),
        source=standins.tar({f"pytorch/{name}": text for name, text in source.items()}),
    )
    process = gpurig.start(gpurig.command("apply", "gpu1", "--yes", "--json"))
    while "at a time" not in (line := process.stderr.readline()):
        assert line, process.stdout.read()
    assert "gpurig-step: configure" in ask(gpurig, "logs", "--no-follow").stdout
    ask(gpurig, "cancel")
    assert "gpurig cancel" in gpurig.finish(process, 1).host["error"]
    host.write("/var/tmp/go", "")
    gpurig.repairs()
    shown = host.ssh(
        ". /usr/local/envs/vision/bin/activate; echo $DYLD_LIBRARY_PATH; "
        "python -c 'import torch; print(*torch.version.told.values())'",
        "guest",
    ).splitlines()
    assert shown[0].startswith("/Developer/NVIDIA/CUDA-10.0/lib:")
    assert shown[1].startswith("3.0 1 /Developer/NVIDIA/CUDA-10.0 ")
    assert macs.refused(host) == ""


@pytest.mark.slow
def test_the_real_torchvision_is_built_with_cuda_against_pytorchs_wheel(host, gpurig):
    host.pretend(gpus=[AMPERE])
    gpurig.stack(
        '[[cuda]]\nversion = "12.4"\nsource = "conda-forge"\n'
        'components = ["cuda-nvcc-impl", "cuda-cudart-dev", "cuda-cuobjdump", "libcublas-dev", "libcusparse-dev", "libcusolver-dev"]\n'
        '[env.vision]\npython = "3.12"\n'
        f'[env.vision.build.torchvision]\nversion = "0.21.0"\narchive = "{debian_source(*VISION)}"\n'
    )
    process = gpurig.start(gpurig.command("apply", "gpu1", "--yes"))
    said, progress = process.communicate()
    assert process.returncode == 0, said
    assert " actions" in progress
    host.write(
        "/opt/program.py",
        "import torch, torchvision\n"
        "boxes = torch.tensor([[0, 0, 9, 9], [1, 1, 9, 9], [20, 20, 30, 30.]])\n"
        "kept = torchvision.ops.nms(boxes, torch.tensor([0.9, 0.8, 0.7]), 0.5)\n"
        "print(torch.__version__, torchvision.__version__, kept.tolist(), torchvision.version.cuda)",
    )
    assert host.ssh(f"{PYTHON} /opt/program.py", "guest") == "2.6.0+cu124 0.21.0 [0, 2] 12040\n"
    assert "sm_86" in host.ssh(
        "cuobjdump -lelf /usr/local/envs/vision/lib/*/site-packages/torchvision/_C.so", "ops"
    )
    gpurig.converged()
