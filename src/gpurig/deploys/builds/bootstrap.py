"""The recipe for Bazel itself, from its dist archive."""

from dataclasses import replace

from gpurig.deploys.builds.workshop import Appetite, Workshop, exported
from gpurig.deploys.site import Site
from gpurig.engine.session import current
from gpurig.errors import HostError
from gpurig.operations.conda import conda_recipe
from gpurig.operations.trees import Recipe
from gpurig.script import call, lines
from gpurig.sources.download import Download
from gpurig.sources.pins import Pins
from gpurig.versions import numbers

_APPETITE = Appetite(disk_gb=4, mib_per_job=1024, mib_besides=2048)


def bootstrap_recipe(site: Site, version: str, dist: Download, finish: str, pins: Pins | None) -> Recipe:
    """The JDK that compiles it stays in the tree, since what comes out has none inside."""
    workshop, release = Workshop(site, f"bazel-{version}", _APPETITE), numbers(version)
    if obstacle := workshop.obstacle(current()):
        raise HostError(f"This host cannot build Bazel {version}: {obstacle}.")
    jdk = 8 if release < (4,) else 11 if release < (7, 2) else 21
    local_jdk = (
        "--tool_java_runtime_version=local_jdk" if release >= (5,) else "--host_javabase=@local_jdk//:jdk"
    )
    # Without the label it has no version, and TensorFlow checks that.
    settings = {"EMBED_LABEL": version, "EXTRA_BAZEL_ARGS": local_jdk if release >= (0, 21) else ""}
    script = lines(
        "bazel_use_jdk",
        call("check_compiler", "clang++" if site.system.is_mac else "g++", "-std=c++11"),
        call("once", "source", dist.sha256, call("source_from_archive", site.cached(dist), dist.name)),
        call("bazel_is_dist", dist.name),
        "leave_home",
        exported(settings),
        workshop.compile("bazel_compile_itself"),
    )
    built = lines(
        call("bazel_offer_jdk", workshop.folder),
        workshop.run("", ("bash", "unzip", "zip"), script),
        call("bazel_take_built", workshop.folder),
        finish,
    )
    conda = site.conda(pins)
    python = "python=2.7" if release < (1,) else "python=3.11"
    recipe = conda_recipe(conda, conda.solve(f"openjdk={jdk}", python), site.cache, then=built)
    return replace(recipe, files=(*recipe.files, dist))
