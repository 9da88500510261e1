"""Python environments with real packages, from 2017 to today."""

import json
import subprocess

import pytest

from tests.lab import standins
from tests.lab.cli import BIN, Gpurig
from tests.lab.images import CA_BUNDLE

ENVS = "/usr/local/envs"

KERAS = """
import numpy, keras
from keras.layers import Dense
numpy.random.seed(0)
x = numpy.random.rand(256, 2)
model = keras.models.Sequential([Dense(8, activation="tanh", input_shape=(2,)), Dense(1)])
model.compile("sgd", "mse")
loss = model.fit(x, x.sum(1), epochs=20, verbose=0).history["loss"]
print("%s %s %s" % (keras.__version__, keras.backend.backend(), loss[-1] < loss[0] / 10))
"""
TENSORFLOW_1 = """
import numpy, tensorflow as tf
x = numpy.random.RandomState(0).rand(256, 2).astype("float32")
out = tf.layers.dense(tf.layers.dense(tf.constant(x), 8, tf.tanh), 1)
loss = tf.losses.mean_squared_error(x.sum(1, keepdims=True), out)
step = tf.train.GradientDescentOptimizer(0.1).minimize(loss)
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    losses = [session.run([loss, step])[0] for _ in range(200)]
print(tf.__version__, numpy.__version__, losses[-1] < losses[0] / 10)
"""


@pytest.fixture(scope="module")
def shared(module_lab, tmp_path_factory):
    """One host for the module, so that the installers and each Python are fetched once."""
    return module_lab.start(), Gpurig(module_lab, tmp_path_factory.mktemp("envs"))


def python(host, env, program, before=""):
    host.write("/opt/program.py", program)
    return host.ssh(f"{before} {ENVS}/{env}/bin/python /opt/program.py", "ops").splitlines()[-1]


def comes_back(host, gpurig, env, package):
    gpurig.converged()
    listing = f"{ENVS}/{env}/bin/python -m pip freeze"
    before = host.ssh(listing)
    host.ssh(f"{ENVS}/{env}/bin/python -m pip uninstall -y {package}")
    assert gpurig.repairs().changes == [("repair", f"{ENVS}/{env}")]
    assert host.ssh(listing) == before


@pytest.mark.slow
def test_theano_with_keras_2_0_4_trains_on_python_2_7(shared):
    host, gpurig = shared
    host.ssh("""mkdir -p .keras; echo '{"floatx": "float32", "backend": "x"}' >.keras/keras.json""", "ops")
    host.ssh(r"printf '# mine\n[global]\nopenmp = False\n' >.theanorc", "ops")
    gpurig.stack(
        '[env.old]\npython = "2.7"\ncuda = "none"\npackages = ["Keras==2.0.4", "Theano==0.9.0"]\nas_of = 2017-06-01\n'
        'keras = { backend = "theano", epsilon = 1e-7 }\ntheano.global.floatX = "float32"\n'
    )
    gpurig.apply()
    assert python(host, "old", KERAS) == "2.0.4 theano True"
    assert json.loads(host.read("/home/ops/.keras/keras.json")) == {
        "floatx": "float32",
        "backend": "theano",
        "epsilon": 1e-7,
    }
    assert host.read("/home/ops/.theanorc") == "# mine\n[global]\nfloatX = float32\nopenmp = False\n"
    comes_back(host, gpurig, "old", "keras")


@pytest.mark.slow
def test_tensorflow_1_as_of_2018_trains(shared):
    host, gpurig = shared
    gpurig.stack('[env.paper]\npython = "3.6"\npackages = ["tensorflow"]\nas_of = 2018-06-01\n')
    gpurig.apply()
    # NumPy is only a dependency: 1.14.3 is the one of that day.
    assert python(host, "paper", TENSORFLOW_1) == "1.8.0 1.14.3 True"
    comes_back(host, gpurig, "paper", "protobuf")


@pytest.mark.slow
def test_tensorflow_gpu_1_13_imports_with_the_toolkit_installed_for_it(lab, gpurig):
    host = lab.start()
    host.ssh(
        "sed -i 's/ main$/ main contrib non-free/' /etc/apt/sources.list && apt-get -qq update && "
        "DEBIAN_FRONTEND=noninteractive apt-get -qq -y --no-install-recommends install libcuda1"
    )
    gpurig.stack('[env.gpu]\npackages = ["tensorflow-gpu==1.13.1"]\n')
    gpurig.apply()
    program = "import tensorflow as tf; print(tf.__version__, *sorted({l.split()[-1] for l in open('/proc/self/maps') if 'libcud' in l}))"
    version, *libraries = python(host, "gpu", program, before="env -u LD_LIBRARY_PATH").split()
    assert version == "1.13.1"
    assert "/usr/local/cuda-10.0/targets/x86_64-linux/lib/libcudnn.so.7.6.5" in libraries
    assert any("nvidia/current/libcuda.so" in path for path in libraries)
    comes_back(host, gpurig, "gpu", "six")


@pytest.mark.slow
def test_current_pytorch_runs_and_loads_its_own_cudnn(host, gpurig):
    gpurig.stack(
        'gpus = ["A100"]\n[[cuda]]\nversion = "13.0"\narchive = "toolkit"\ncudnn = { version = "9.12.0", archive = "cudnn" }\n'
        '[env.now]\npackages = ["torch"]\n',
        toolkit=standins.toolkit("13.0"),
        cudnn=standins.cudnn("9.12.0"),
    )
    gpurig.apply()
    program = (
        "import torch; print(int((torch.ones(8, 8) @ torch.ones(8, 8)).sum()), torch.backends.cudnn.version() > 90000, "
        "any('/usr/local/cuda' in line for line in open('/proc/self/maps')))"
    )
    assert python(host, "now", program) == "512 True False"
    comes_back(host, gpurig, "now", "sympy")

    gpurig.stack(f'[env.now]\npath = "{ENVS}/now"')
    checks = gpurig.run("verify", "gpu1", "--json").host["checks"]
    assert [each["outcome"] for each in checks if each["rung"] == "numbers"] == ["passed", "not run"]


@pytest.mark.slow
def test_the_real_blocksparse_wheel_disagrees_with_its_tensorflow(host, gpurig):
    gpurig.stack(
        '[[cuda]]\nversion = "8.0"\narchive = "v8"\ncudnn = { version = "6.0.21", archive = "cudnn" }\n'
        '[[cuda]]\nversion = "9.0"\narchive = "v9"\n'
        '[env.sparse]\npython = "3.5"\npackages = ["tensorflow-gpu==1.4.1", "blocksparse==1.0.0"]\nas_of = 2018-01-01\n',
        v8=standins.toolkit("8.0"),
        v9=standins.toolkit("9.0"),
        cudnn=standins.cudnn("6.0.21"),
    )
    gpurig.apply()
    needs = {
        line
        for line in host.read(f"{ENVS}/sparse/.gpurig/environment").splitlines()
        if line.startswith("needs")
    }
    assert {"needs libcudart.so.8.0", "needs libcudnn.so.6", "needs libcudart.so.9.0"} <= needs
    path = python(
        host, "sparse", "import os; print(os.environ['LD_LIBRARY_PATH'])", before="env -u LD_LIBRARY_PATH"
    )
    assert {"/usr/local/cuda-8.0/lib64", "/usr/local/cuda-9.0/lib64"} <= set(path.split(":"))


def test_field_case_17_the_toolkit_that_a_wheel_is_linked_to_is_installed_beside_the_hosts(shared, mirror):
    host, gpurig = shared
    code = standins.linked_to(
        "libcudart.so.10.0",
        "int cudaRuntimeGetVersion(int *); int version(void) { int v; cudaRuntimeGetVersion(&v); return v; }",
    )
    url, _ = mirror.put("linked-1.0-py3-none-linux_x86_64.whl", standins.wheel("linked", {"linked.so": code}))
    gpurig.stack(
        f'[[cuda]]\nversion = "12.9"\nsource = "conda-forge"\ncomponents = ["cuda-cudart"]\n[env.linked]\npython = "3.12"\npackages = ["linked @ {url}"]\n'
    )
    applied = gpurig.apply()
    assert ("install", "/usr/local/cuda-10.0") in applied.changes
    assert host.ssh("readlink /usr/local/cuda") == "/usr/local/cuda-12.9\n"
    program = "import ctypes, os, sysconfig; ctypes.CDLL(sysconfig.get_path('platlib') + '/linked.so'); print(os.environ['CUDA_HOME'])"
    assert python(host, "linked", program) == "/usr/local/cuda-10.0"
    shown = host.ssh(
        f". {ENVS}/linked/bin/activate; echo $CUDA_HOME; which python; deactivate; echo $CUDA_HOME", "ops"
    )
    assert shown.split() == ["/usr/local/cuda-10.0", f"{ENVS}/linked/bin/python", "/usr/local/cuda"]
    gpurig.converged()


def test_field_case_16_a_wheels_own_cudnn_wins_over_the_sites(shared, mirror):
    host, gpurig = shared
    own = standins.library("libcudnn.so.7", 'const char *cudnnStandIn(void) { return "the wheel\'s"; }')
    url, _ = mirror.put(
        "own-1.0-py3-none-linux_x86_64.whl", standins.wheel("own", {"nvidia/cudnn/lib/libcudnn.so.7": own})
    )
    gpurig.small_stack(after=f'[env.own]\npython = "3.12"\npackages = ["own @ {url}"]')
    gpurig.apply()
    program = "import ctypes, sys; f = ctypes.CDLL('libcudnn.so.7').cudnnStandIn; f.restype = ctypes.c_char_p; print(f().decode(), sys.argv[1:])"
    host.write("/opt/program.py", program)
    assert host.ssh("python3 /opt/program.py", "ops") == "7.6.5 []\n"
    assert host.ssh(f"{ENVS}/own/bin/python /opt/program.py '' 'a b'", "ops") == "the wheel's ['', 'a b']\n"
    assert host.ssh(f". {ENVS}/own/bin/activate; python </opt/program.py", "ops") == "the wheel's []\n"


def test_a_conda_environment_with_a_git_source_a_system_package_and_a_kernel(shared, mirror):
    host, gpurig = shared
    project = gpurig.folder / "tool"
    project.mkdir()
    (project / "pyproject.toml").write_text(
        '[project]\nname = "tool"\nversion = "1"\nscripts = { tool = "tool:main" }'
    )
    (project / "tool.py").write_text(
        "def main():\n    import numpy, idna\n    print(numpy.__version__[:4], idna.__version__)"
    )
    url, _ = mirror.publish(project, "v1")
    gpurig.stack(
        '[env.mixed]\npython = "3.11"\nconda = ["numpy=1.26"]\nrequirements = ["needs.txt"]\nsystem_packages = ["bc"]\nkernel = true\n',
        **{"needs.txt": f"idna==3.6\r\ngit+{url}@v1\r\n".encode()},
    )
    gpurig.apply()
    assert host.ssh(f"{ENVS}/mixed/bin/tool", "guest") == "1.26 3.6\n"
    assert host.inspect().package("bc").is_installed
    program = "from jupyter_client.manager import start_new_kernel as s; m, c = s(kernel_name='mixed'); print(c.execute('import tool', reply=True)['content']['status']); m.shutdown_kernel(now=True)"
    assert python(host, "mixed", program) == "ok"


def test_a_change_keeps_installed_versions_and_what_was_added_by_hand(shared):
    host, gpurig = shared
    pip = f"{ENVS}/kept/bin/pip"
    gpurig.stack('[env.kept]\npython = "3.12"\npackages = ["idna<3.7"]')
    gpurig.apply()
    host.ssh(f"{pip} install -q --cert {CA_BUNDLE} iniconfig==2.0.0")
    gpurig.converged()
    host.ssh(f"{pip} install -q --cert {CA_BUNDLE} idna==3.10")
    gpurig.stack('[env.kept]\npython = "3.12"\npackages = ["idna", "six==1.16.0"]')
    gpurig.apply()
    assert host.ssh(f"{pip} freeze").split() == ["idna==3.6", "iniconfig==2.0.0", "six==1.16.0"]


@pytest.mark.parametrize("python", ["3.6", "3.12"])
def test_a_failed_install_leaves_the_environment_as_it_was(shared, python):
    host, gpurig = shared
    gpurig.stack(f'[env.safe]\npython = "{python}"\npackages = ["six"]')
    gpurig.apply()
    before = host.snapshot(f"{ENVS}/safe")
    gpurig.stack(
        f'[env.safe]\npython = "{python}"\nrequirements = ["r"]',
        r=f"six==1.16.0 --hash=sha256:{'0' * 64}".encode(),
    )
    assert "hash" in gpurig.apply(status=1).host["error"].lower()
    assert host.snapshot(f"{ENVS}/safe") == before


def test_an_environment_without_root_under_an_awkward_prefix(lab, gpurig):
    host = lab.start("bare")
    gpurig.stack('prefix = "~/it\'s"\n[env.a]')
    assert "a prefix with ' in it" in gpurig.apply("guest@gpu1", status=2).host["error"]
    gpurig.stack('prefix = "~/its my gpu é"\n[env.a]\npython = "3.12"\npackages = ["charset-normalizer"]')
    gpurig.apply("guest@gpu1")
    assert "Charset-Normalizer" in host.ssh("~/it*/envs/a/bin/normalizer --version", "guest")
    assert (
        host.ssh(". ~/it*/envs/a/bin/activate; python -c 'import sys; print(sys.prefix)'", "guest")
        == "/home/guest/its my gpu é/envs/a\n"
    )


@pytest.mark.slow
@pytest.mark.parametrize("version", ["3.4", "3.5", "3.7", "3.8", "3.15"])
def test_pythons_old_and_new(shared, version):
    host, gpurig = shared
    gpurig.stack(f'[env.any]\npython = "{version}"\npackages = ["six"]')
    gpurig.apply()
    assert python(host, "any", "import six, ssl, sys; print('%d.%d' % sys.version_info[:2])") == version
    assert host.ssh(f"ls -d {ENVS}/any/lib/python*") == f"{ENVS}/any/lib/python{version}\n"


@pytest.mark.slow
def test_as_of_also_holds_for_conda_packages(shared):
    host, gpurig = shared
    gpurig.stack('[env.dated]\npython = "3.8"\nconda = ["six"]\npackages = ["idna"]\nas_of = 2021-03-01')
    gpurig.apply()
    assert python(host, "dated", "import six, idna; print(six.__version__, idna.__version__)") == "1.15.0 3.1"


def test_pytorchs_variant_and_other_packages_come_from_their_mirrors(shared, mirror):
    host, gpurig = shared
    standins.publish_wheel(mirror, "whl/cu126", "torch", "2.14.1+cu126")
    standins.publish_wheel(mirror, "simple", "torch", "2.14.1")
    standins.publish_wheel(mirror, "simple", "mine", "1.0")
    url = mirror.url.replace("://", "://me:hunter2@")
    gpurig.stack(
        f'gpus = ["GTX 1080 Ti"]\n[mirrors]\npypi = "{url}/simple"\npytorch = "{url}/whl"\n'
        '[env.mirrored]\npython = "3.12"\npackages = ["torch", "mine"]'
    )
    gpurig.apply()
    assert (
        python(host, "mirrored", "import torch, mine; print(torch.origin, mine.origin)") == "whl/cu126 simple"
    )
    assert host.ssh(f"grep -rl hunter2 {ENVS}/mirrored /var/lib/gpurig; true") == ""


def test_an_old_python_takes_a_mirror_and_as_of_says_when_it_has_no_dates(shared, mirror):
    host, gpurig = shared
    standins.publish_wheel(mirror, "simple", "mine", "1.0")
    options = ["--python-version", "3.6", "--only-binary", ":all:", "--dest", gpurig.folder / "seeds"]
    subprocess.run(
        [BIN / "pip", "download", "-q", *options, "pip<22", "setuptools<59.7", "wheel<0.38"], check=True
    )
    for wheel in (gpurig.folder / "seeds").iterdir():
        seed = wheel.name.partition("-")[0]
        mirror.put(f"simple/{seed}/{wheel.name}", wheel.read_bytes())
        mirror.put(f"simple/{seed}/index.html", f'<a href="{wheel.name}">{wheel.name}</a>'.encode())
    stack = f'mirrors.pypi = "{mirror.url.replace("://", "://me:hunter2@")}/simple"\n[env.aged]\npython = "3.6"\npackages = ["mine"]\n'
    gpurig.stack(stack)
    gpurig.apply()
    assert python(host, "aged", "import mine; print(mine.origin)") == "simple"
    assert all(credentials for _, _, credentials in mirror.requests)
    gpurig.stack(stack + "as_of = 2020-01-01")
    assert "gives no release days for mine" in gpurig.apply(status=1).host["error"]


@pytest.mark.slow
@pytest.mark.parametrize(("package", "module"), [("tensorflow", "tensorflow"), ("jax", "jax.numpy")])
def test_a_current_framework_named_alone_computes(shared, package, module):
    host, gpurig = shared
    host.ssh("""mkdir -p .keras; echo '{"backend": "theano"}' >.keras/keras.json""", "ops")  # another's
    gpurig.stack(f'[env.{package}]\npackages = ["{package}"]')
    gpurig.apply()
    assert (
        python(host, package, f"import {module} as m; print(int((m.ones((8, 8)) @ m.ones((8, 8)))[0, 0]))")
        == "8"
    )
