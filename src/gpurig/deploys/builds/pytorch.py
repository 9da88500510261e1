"""The recipes for PyTorch and torchvision."""

from dataclasses import replace

from gpurig.deploys.builds.project import Project
from gpurig.deploys.builds.record import Fit
from gpurig.deploys.builds.workshop import Appetite, exported
from gpurig.onhost.urls import strip_credentials
from gpurig.operations.trees import key_of
from gpurig.resolve.target import Env
from gpurig.script import call, lines
from gpurig.versions import numbers, shorten

_TOOLS = ("cmake<4", "ninja", "pyyaml", "requests", "six", "typing-extensions")
# torchvision imports pkg_resources, which later setuptools lack.
_PACKAGERS = ("packaging", "setuptools<80", "wheel")
# It calls yaml.load without a loader, which 6 refuses. Nothing older installs on Python 3.10.
_BEFORE_1_8 = ("future", "pyyaml<6; python_version < '3.10'", "typing; python_version < '3.5'")


class _WithSetuptools(Project):
    def list_commands(self) -> tuple[str, ...]:
        return ("unzip",)

    @property
    def version(self) -> tuple[int, ...]:
        return numbers(self.build.wanted.version)

    def inputs(self) -> tuple[object, ...]:
        """Both use whichever libraries they find, such as MKL and libpng."""
        return self.env.wanted.conda, sorted(self.env.wanted.system_packages)

    def build_env(self) -> Env:
        env = super().build_env()
        wanted = env.wanted.model_copy(update={"conda": self.env.wanted.conda})
        return replace(env, wanted=wanted, conda_constraints=self.env.conda_constraints)

    def settings(self, fit: Fit) -> dict[str, str]:
        given = {"CC": self.compiler.cc, "CXX": self.compiler.cxx}
        if flags := " ".join(self.cpu_flags(fit)):
            given |= {"CFLAGS": flags, "CXXFLAGS": flags}
        if self.toolkit:
            given |= {"CUDA_HOME": self.cuda, "TORCH_CUDA_ARCH_LIST": ";".join(fit.capabilities)}
        if self.site.system.is_mac:
            given["MACOSX_DEPLOYMENT_TARGET"] = shorten(self.site.system.os_version, 2)
        return given

    def configure(self) -> str:
        return ""

    def command(self) -> tuple[str, ...]:
        return "setup.py", "bdist_wheel", "--dist-dir", f"{self.workshop.folder}/out"

    def steps(self, fit: Fit) -> str:
        settings = self.settings(fit) | self.build.wanted.variables
        # CMake keeps what it was first told, whatever it is told later.
        fresh = lines(call("discard", f"{self.workshop.folder}/source/build"), self.configure())
        return lines(
            call("is_python_project", self.build.wanted.title),
            exported(settings),
            call("once", "configure", key_of(self.toolchain_key, self.inputs(), settings), fresh),
            self.workshop.compile(call("python_build", *self.command())),
        )


class PyTorch(_WithSetuptools):
    upstream = "https://github.com/pytorch/pytorch.git"
    appetite = Appetite(disk_gb=20, mib_per_job=2560)
    headers = ("cudnn.h", "cublas_v2.h", "cusparse.h", "cufft.h", "curand.h")

    def requirements(self) -> tuple[str, ...]:
        return (
            *_TOOLS,
            *_PACKAGERS,
            *(_BEFORE_1_8 if self.version < (1, 8) else ()),
            *(("dataclasses; python_version == '3.6'",) if self.version < (1, 11) else ()),
            *(("scikit-build-core",) if self._through_pip else ()),
        )

    def settings(self, fit: Fit) -> dict[str, str]:
        on = bool(self.toolkit)
        given = super().settings(fit) | {
            # Without these it calls itself 2.6.0a0+git..., which no package that needs 2.6.0 accepts.
            "PYTORCH_BUILD_VERSION": self.build.wanted.version,
            "PYTORCH_BUILD_NUMBER": "1",
            "BUILD_TEST": "0",
            "CMAKE_PREFIX_PATH": self.python,
            "USE_CUDA": str(int(on)),
            "USE_CUDNN": str(int(on)),
        }
        if not self.toolkit:
            return given | {"NO_CUDA": "1"} if self.version < (1, 2) else given
        return given | {
            "CUDAHOSTCXX": self.compiler.cxx,
            "CUDNN_INCLUDE_DIR": f"{self.cuda}/include",
            "CUDNN_LIB_DIR": f"{self.cuda}/{self.site.lib}",
        }

    def configure(self) -> str:
        can_stop_after_cmake = self.version >= (1, 2) and not self._through_pip
        return "pytorch_configure" if self.toolkit and can_stop_after_cmake else ""

    def steps(self, fit: Fit) -> str:
        return lines(super().steps(fit), "pytorch_has_cuda" if self.toolkit else "")

    def command(self) -> tuple[str, ...]:
        if not self._through_pip:
            return super().command()
        out = f"{self.workshop.folder}/out"
        return "-m", "pip", "wheel", "--verbose", "--no-build-isolation", "--no-deps", "--wheel-dir", out, "."

    @property
    def _through_pip(self) -> bool:
        """Later releases are built through pip, whichever back end they name."""
        return self.version >= (2, 9)


class Torchvision(_WithSetuptools):
    upstream = "https://github.com/pytorch/vision.git"
    appetite = Appetite(disk_gb=2, mib_per_job=2560)
    headers = ("cublas_v2.h", "cusparse.h")  # PyTorch's own headers include them

    def inputs(self) -> tuple[object, ...]:
        asked = [strip_credentials(text) for text in self.requests_for("torch")]
        pins = [pin for pin in self.env.constraints if pin.startswith("torch==")]
        return *super().inputs(), pins or asked, self.env.torch_backend, self.against and self.against.key

    def requirements(self) -> tuple[str, ...]:
        return "ninja", *_PACKAGERS, *self.requests_for("torch")

    def build_env(self) -> Env:
        return replace(
            super().build_env(), constraints=self.env.constraints, torch_backend=self.env.torch_backend
        )

    def settings(self, fit: Fit) -> dict[str, str]:
        # Without FORCE_CUDA, a builder that has no card of its own leaves the kernels out.
        on = str(int(bool(self.toolkit)))
        return super().settings(fit) | {"BUILD_VERSION": self.build.wanted.version, "FORCE_CUDA": on}
