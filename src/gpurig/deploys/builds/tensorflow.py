"""The recipe for TensorFlow."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from shlex import quote

from gpurig.catalog import tables
from gpurig.deploys import cudnn_overlay
from gpurig.deploys.bazel_install import bazel_tree
from gpurig.deploys.builds.bazel import BazelRun, asks_for_remote, has_credentials
from gpurig.deploys.builds.project import Project
from gpurig.deploys.builds.record import Fit
from gpurig.deploys.builds.tensorflow_answers import Answers
from gpurig.deploys.builds.workshop import Appetite, exported
from gpurig.engine.session import current
from gpurig.engine.steps import Resource
from gpurig.errors import InputError
from gpurig.operations.trees import Recipe, key_of
from gpurig.report import Finding
from gpurig.resolve.target import TensorFlowBuild
from gpurig.resolve.tensorflow import bazel_of
from gpurig.script import call, lines
from gpurig.sources import bazelversion
from gpurig.stack.model import Bazel
from gpurig.templating import render
from gpurig.versions import numbers, shorten

# The hermetic rules accept a missing library, so its absence shows only when a source includes it.
_HERMETIC_HEADERS = (
    "cublas_v2.h", "cudnn.h", "cufft.h", "cupti.h", "curand.h", "cusolverDn.h", "cusparse.h", "nvml.h",
    "nvtx3/nvToolsExt.h",
)  # fmt: skip


@dataclass(frozen=True, eq=False)
class TensorFlow(Project):
    build: TensorFlowBuild

    upstream = "https://github.com/tensorflow/tensorflow.git"
    appetite = Appetite(disk_gb=20, mib_per_job=2048, mib_besides=1024)
    headers = ("cudnn.h",)
    # Not AVX-512, with which several releases do not compile.
    usual_cpu = ("sse4.1", "sse4.2", "avx", "avx2", "fma")

    @property
    def repository(self) -> str:
        return self.build.wanted.repository or self.site.stack.mirrors.tensorflow or self.upstream

    @property
    def options(self) -> tuple[str, ...]:
        return (*super().options, *self.build.wanted.flags)

    @property
    def python(self) -> str:
        return self.site.private(f"build-python-{self.env.name}")

    @property
    def linked_folders(self) -> tuple[str, ...]:
        # With credentials, Bazel's output is closed to other users.
        return ("source",) if has_credentials(self.site.stack.builds) else ("source", "source/bazel-bin")

    @property
    def version(self) -> tuple[int, ...]:
        return numbers(self.build.wanted.version)

    @property
    def former_keys(self) -> tuple[str, ...]:
        # These were built against too new a numpy, or as X.Y.Z.dev0+selfbuilt.
        if (2, 3) <= self.version < (2, 7) or self.version >= (2, 20):
            return ()
        return *super().former_keys, *self._list_keys_without_record()

    def _list_keys_without_record(self) -> tuple[str, ...]:
        wanted, toolkit, bazel = self.build.wanted, self.toolkit, self.build.bazel
        newer = {"ref", "repository", "patches", "cpu", "variables", "mode", "features"}
        if newer & wanted.model_dump(exclude_defaults=True).keys() or not bazel:
            return ()
        source = self.archive.sha256 if self.archive else self.revision
        cudnn = toolkit and toolkit.cudnn and cudnn_overlay.key_for(toolkit, toolkit.cudnn)
        before = (toolkit and toolkit.release, cudnn, bazel.version, self.env.python)
        compilers = [wanted.compiler] if wanted.compiler else ["gcc", f"gcc-{toolkit and toolkit.max_gcc}"]
        return tuple(
            key_of("tensorflow", source, key_of(*before, compiler, self.build.capabilities), wanted.flags)
            for compiler in compilers
        )

    def list_commands(self) -> tuple[str, ...]:
        return ("bash", "patch", "unzip", "rsync") if self.version < (2, 17) else ("bash", "unzip")

    def inputs(self) -> tuple[object, ...]:
        """Unless the stack names one, the source decides which Bazel it gets."""
        wanted = self.build.wanted
        return (
            wanted.bazel and wanted.bazel.version,
            wanted.flags,
            sorted(wanted.features.items()),
            int(compiler.version)
            if (compiler := self.build.compiler).family == "clang" and compiler.version
            else None,
        )

    def requirements(self) -> tuple[str, ...]:
        common = ("packaging", "requests", "setuptools", "six", "wheel")
        if self.version < (2, 2):
            old = (
                "enum34; python_version < '3.4'",
                "future",
                "mock",
                "keras-applications",
                "keras-preprocessing",
            )
            return (*common, *old)
        return (*common, "opt-einsum", "patchelf" if self.version >= (2, 12) else "keras-preprocessing")

    def tools(self) -> tuple[str, ...]:
        likely = bazel_tree(self.site, self.build.bazel).tools() if self.build.bazel else ()
        # The CUDA crosstool names /usr/bin/ar, whichever compiler it is given.
        return (*super().tools(), *likely, *(["ar"] if self.toolkit else []))

    def toolchain(self) -> Iterator[Resource]:
        yield bazel_tree(self.site, self.bazel)
        yield from super().toolchain()

    @cached_property
    def bazel(self) -> Bazel:
        """The stack's own choice, then the source's .bazelversion, then the table of tested builds."""
        wanted, site = self.build.wanted, self.site
        if wanted.bazel:
            return wanted.bazel
        if self.archive:
            pinned = bazelversion.in_archive(self.archive)
        else:
            pinned = bazelversion.in_repository(self.repository, self.revision)
        if pinned:
            platform = f"{'macos' if site.system.is_mac else 'linux'}-{site.system.arch}"
            return bazel_of(pinned, site.stack, platform, tables.load())
        if not self.build.bazel:
            raise InputError(
                f"The catalog has no Bazel for TensorFlow {wanted.version}, and the controller found no "
                f".bazelversion in its source. Give it as env.{self.env.name}.build.tensorflow.bazel."
            )
        return self.build.bazel

    def recipe(self, fit: Fit) -> Recipe:
        recipe, run = super().recipe(fit), self._run
        if asks_for_remote(run.wanted) and not run.is_remote:
            evidence = f"Bazel {run.version} cannot use the remote cache or executor, so this build is local."
            current().note(Finding("remote-unused", "warning", evidence, "They take Bazel 1.0 or later."))
        script = lines(call("hand_over", self.workshop.user, run.repositories), recipe.script)
        return replace(recipe, script=script, installers=run.dependencies)

    def checks(self, fit: Fit) -> str:
        # From 2.17 Bazel runs patchelf, and the preflight package checks it there.
        runs_patchelf = (2, 13) <= self.version < (2, 17) and not self.site.system.is_mac
        return lines(super().checks(fit), "check_patchelf" if runs_patchelf else "")

    def uses_nvcc(self, fit: Fit) -> bool:
        return self._answers(fit).cuda_compiler == "nvcc"

    def steps(self, fit: Fit) -> str:
        run, answers = self._run, self._answers(fit)
        variables, toolchain = answers.variables(), key_of(self.toolchain_key, run.version)
        jobs = "--local_cpu_resources" if run.executes_remotely else "--jobs"
        flags = (jobs, *answers.flags(), *run.flags(toolchain), *self.build.wanted.flags)
        return lines(
            "" if self.build.wanted.bazel else call("bazel_is_wanted", run.version),
            run.set_up(),
            self._compiler_paths(),
            exported(variables),
            self._link_hermetic_toolkit(answers.cuda),
            # Bazel's repository rules would not notice that the toolkit changed in place.
            call("once", "toolchain", toolchain, call("discard", f"{self.workshop.folder}/output")),
            # The oldest configure throws away all that was built, so it runs only for new answers.
            call(
                "once",
                "configure",
                key_of(toolchain, variables),
                call("tensorflow_configure", *answers.expected()),
            ),
            "tensorflow_target",
            "expose_path_to_wheel_action",
            run.connect(),
            call("tensorflow_analyze", *flags),
            call("tensorflow_preflight", self._render_preflight(), *flags),
            self.workshop.compile(call("tensorflow_build", *flags), local=run.executes_remotely),
            "tensorflow_wheel",
        )

    def _link_hermetic_toolkit(self, directory: str) -> str:
        if directory == self.cuda:
            return ""
        return lines(
            call("link_hermetic_toolkit", self.cuda, directory),
            call("check_headers", self.cuda, f"{directory}/include", *_HERMETIC_HEADERS),
        )

    def _render_preflight(self) -> str:
        macro = "cuda_library" if self.version >= (2, 2) else "cuda_default_copts"
        runs_patchelf = self.version >= (2, 17) and not self.site.system.is_mac
        return render("build/preflight.BUILD", cuda_macro=self.toolkit and macro, runs_patchelf=runs_patchelf)

    @property
    def _run(self) -> BazelRun:
        return BazelRun(self.workshop, f"{bazel_tree(self.site, self.bazel).path}/bazel", self.bazel.version)

    def _compiler_paths(self) -> str:
        names = ["GCC_HOST_COMPILER_PATH", "CLANG_COMPILER_PATH", "CLANG_CUDA_COMPILER_PATH"]
        if not self.toolkit or self.build.era == "hermetic":
            names.append("CC")
        return lines(*(f'export {name}="$(command -v {quote(self.compiler.cc)})"' for name in names))

    def _answers(self, fit: Fit) -> Answers:
        is_mac = self.site.system.is_mac
        return Answers(
            build=self.build,
            fit=fit,
            toolkit=self.toolkit,
            cuda=f"{self.workshop.folder}/cuda"
            if self.toolkit and self.build.era == "hermetic"
            else self.cuda,
            cudnn=self.cudnn_version,
            python=f"{self.python}/bin/python",
            python_version=shorten(self.env.python, 2),
            # On a Mac, nvcc compiles the kernels, with Apple's Clang in the place of gcc.
            clang=self.build.compiler.family == "clang" and not is_mac,
            is_mac=is_mac,
        )
