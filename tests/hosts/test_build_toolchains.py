"""The toolchain of each era on bare hosts, with real compilers and real Bazel. configure is that of 2.14.1."""

import pytest

from tests.lab.bazel_releases import fetch_release_binary
from tests.lab.builds import builders
from tests.lab.released import create_released_gpurig
from tests.lab.tensorflow_source import create_cpu_archive

pytestmark = pytest.mark.slow

CONDA_BAZEL = '[bazel]\nversion = "6.6.0"\nsource = "conda-forge"\n'


def write_stack(
    gpurig, version, python, build="", before=CONDA_BAZEL, prefix="/usr/local", **archive_options
):
    directory = gpurig.folder / f"source-{len([*gpurig.folder.glob('source-*')])}"
    directory.mkdir()
    archive = create_cpu_archive(directory, version, **archive_options)
    gpurig.stack(
        f'prefix = "{prefix}"\nbuilds.disk_gb = 1\n{before}[env.tf]\npython = "{python}"\ncuda = "none"\n'
        f'[env.tf.build.tensorflow]\nversion = "{version}"\narchive = "{archive}"\n{build}'
    )


def get_toolchain(host, prefix="/usr/local"):
    program = "import tensorflow as tf; print(tf.compiler, tf.glibc)"
    return host.ssh(f"{prefix}/envs/tf/bin/python -c '{program}'", "guest").strip()


def get_version(host, package, environment="/usr/local/envs/tf"):
    return host.ssh(
        f"{environment}/bin/python -m pip show {package} | sed -n 's/^Version: //p'", "guest"
    ).strip()


def format_release_bazel(version):
    return f'bazel = {{ version = "{version}", archive = "{fetch_release_binary(version)}" }}\n'


def test_tensorflow_1_gets_an_old_gcc_and_sysroot_and_accepts_it_as_a_named_compiler(lab, gpurig):
    host, build = lab.start("bare"), format_release_bazel("0.18.0") + "features.jemalloc = false\n"
    write_stack(gpurig, "1.11.0", "3.6", build, before="")
    gpurig.repairs()
    assert get_toolchain(host) == "gcc-8 2.17"
    assert get_version(host, "gast") == "0.2.2"
    assert host.ssh("command -v gcc ar", check=False).stdout == ""
    gpurig.converged()

    # As conda-forge ships it: no plain ar, and no crypt.h for Python.h.
    host.ssh(
        "cp -a /usr/local/lib/gpurig/toolchain-gcc-8.5 /opt/gcc && find /opt/gcc -name crypt.h -delete -o -name ar -delete"
    )
    write_stack(
        gpurig, "1.11.0", "3.6", build + 'compiler = "/opt/gcc/bin/x86_64-conda-linux-gnu-gcc"', before=""
    )
    assert builders(gpurig.repairs()) == ["gpu1"]
    assert get_toolchain(host) == "gcc-8 2.17"


def test_tensorflow_2_4_is_built_against_the_numpy_of_its_environment(lab, gpurig):
    host = lab.start("bare")
    write_stack(gpurig, "2.4.0", "3.8", format_release_bazel("2.1.0"), before="")
    gpurig.repairs()
    assert get_toolchain(host) == "gcc-10 2.17"
    build_python = "/usr/local/lib/gpurig/build-python-tf"
    assert get_version(host, "numpy") == get_version(host, "numpy", build_python) == "1.19.5"


@pytest.mark.parametrize(
    ("version", "user", "prefix"), [("2.19.0", "guest", "/home/guest/gpu"), ("2.20.0", "root", "/usr/local")]
)
def test_a_hermetic_release_links_with_lld_and_packages_without_a_system_patchelf(
    lab, gpurig, version, user, prefix
):
    host = lab.start()
    write_stack(
        gpurig,
        version,
        "3.12",
        prefix=prefix,
        bazelrc="build --linkopt=-fuse-ld=lld\n",
        bazel_version="6.6.0",
    )
    gpurig.repairs(f"{user}@gpu1")
    assert get_toolchain(host, prefix) == "clang-18 2.28"
    assert get_version(host, "tensorflow", f"{prefix}/envs/tf") == version
    assert f"{prefix}/lib/gpurig/toolchain-clang-18/lib" in host.ssh(
        f"readelf -d {prefix}/envs/tf/lib/*.12/site-packages/tensorflow/_extension.so"
    )
    assert host.ssh("command -v patchelf ld.lld", check=False).stdout == ""
    gpurig.converged(f"{user}@gpu1")


def test_a_wheel_from_a_newer_gcc_than_the_systems_imports_on_a_host_without_that_toolchain(lab, gpurig):
    catalog = gpurig.folder / "catalog"
    catalog.mkdir()
    (catalog / "compilers.csv").write_text(
        "package,versions,min_gcc,source\ntensorflow,==2.17.*,14,this test\n"
    )
    builder, consumer = lab.start("bare"), lab.start("bare")
    write_stack(gpurig, "2.17.0", "3.12", bazel_version="6.6.0")
    assert builders(gpurig.apply("gpu1,gpu2", GPURIG_CATALOG=str(catalog))) == ["gpu1"]
    assert not consumer.path("/usr/local/lib/gpurig/toolchain-gcc-14.3").exists()
    assert get_toolchain(builder) == get_toolchain(consumer) == "gcc-14 2.17"


def test_a_wheel_that_the_last_release_built_with_another_compiler_stays_in_use(lab, gpurig):
    builder, consumer = lab.start(), lab.start()
    # That release leaves the wheel action without a PATH.
    builder.write(
        "/usr/bin/python", '#!/bin/sh\nexec /usr/local/lib/gpurig/build-python-tf/bin/python "$@"\n'
    )
    builder.path("/usr/bin/python").chmod(0o755)
    write_stack(gpurig, "2.11.0", "3.10", bazel_version="6.6.0")
    create_released_gpurig(lab, gpurig.folder).apply()
    assert gpurig.plan().changes == []
    assert builders(gpurig.apply("gpu2")) == []
    assert get_toolchain(builder) == get_toolchain(consumer) == "gcc-12 2.36"
    gpurig.converged("gpu2")
