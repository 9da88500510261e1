"""What each era of TensorFlow's configure wants to be told, and what it must then have written."""

from dataclasses import dataclass
from typing import Literal

from gpurig.deploys.builds.record import Fit
from gpurig.resolve.target import TensorFlowBuild, Toolkit
from gpurig.versions import numbers, shorten

TARGET = "//tensorflow/tools/pip_package:build_pip_package"
_CONFIGURED = ".tf_configure.bazelrc"

# A prompt without an answer takes its default, which is often "yes". No era minds another's switches.
_OFF = (
    "TF_CONFIGURE_IOS TF_DOWNLOAD_CLANG TF_NEED_GDR TF_NEED_IGNITE TF_NEED_KAFKA TF_NEED_MPI TF_NEED_NGRAPH "
    "TF_NEED_OPENCL TF_NEED_OPENCL_SYCL TF_NEED_ROCM TF_NEED_TENSORRT TF_NEED_VERBS TF_SET_ANDROID_WORKSPACE"
)
_SWITCHES = {
    "xla": ("TF_ENABLE_XLA",),
    "mkl": ("TF_NEED_MKL", "TF_DOWNLOAD_MKL"),
    "jemalloc": ("TF_NEED_JEMALLOC",),
    "gcp": ("TF_NEED_GCP",),
    "hdfs": ("TF_NEED_HDFS",),
    "s3": ("TF_NEED_S3", "TF_NEED_AWS"),
}
# From 1.12 these are in unless they are left out.
_LEFT_OUT = {"gcp": "no_gcp_support", "hdfs": "no_hdfs_support", "s3": "no_aws_support"}
_READ_BACK = (
    "CUDA_TOOLKIT_PATH TF_CUDA_VERSION TF_CUDNN_VERSION TF_CUDA_COMPUTE_CAPABILITIES HERMETIC_CUDA_VERSION "
    "HERMETIC_CUDNN_VERSION HERMETIC_CUDA_COMPUTE_CAPABILITIES LOCAL_CUDA_PATH LOCAL_CUDNN_PATH"
)


@dataclass(frozen=True)
class Answers:
    build: TensorFlowBuild
    fit: Fit
    toolkit: Toolkit | None
    cuda: str  # the toolkit's directory, in the layout that this era reads
    cudnn: str
    python: str
    python_version: str
    clang: bool
    is_mac: bool

    @property
    def version(self) -> tuple[int, ...]:
        return numbers(self.build.wanted.version)

    @property
    def features(self) -> dict[str, bool]:
        usual = {"xla": self.version >= (1, 12), "jemalloc": self.version < (1, 12) and not self.is_mac}
        asked: dict[str, bool] = {**self.build.wanted.features}  # type: ignore[dict-item]
        return dict.fromkeys(_SWITCHES, False) | usual | asked

    @property
    def cuda_compiler(self) -> Literal["clang", "nvcc"] | None:
        """The tested Clang rejects later CUDA releases and their capabilities, so nvcc compiles for those."""
        if not self.toolkit:
            return None
        is_newer = numbers(self.toolkit.version) > numbers(self.build.tested_cuda)
        return "nvcc" if not self.clang or (self.build.era == "hermetic" and is_newer) else "clang"

    def variables(self) -> dict[str, str]:
        """For every prompt but the compiler's path, which only the host knows."""
        given = dict.fromkeys(_OFF.split(), "0")
        given |= {name: str(int(on)) for feature, on in self.features.items() for name in _SWITCHES[feature]}
        given |= {
            "PYTHON_BIN_PATH": self.python,
            "USE_DEFAULT_PYTHON_LIB_PATH": "1",
            "TF_PYTHON_VERSION": self.python_version,
            "HERMETIC_PYTHON_VERSION": self.python_version,
            # Left empty, it means -march=native.
            "CC_OPT_FLAGS": " ".join(["-Wno-sign-compare", *(f"-m{each}" for each in self.fit.cpu)]),
            "TF_NEED_CUDA": str(int(bool(self.toolkit))),
            "TF_NEED_CLANG": str(int(self.clang)),
            "TF_CUDA_CLANG": str(int(self.clang)),
        }
        if self.version[:2] == (1, 5):
            given["TF_SET_ANDROID_WORKSPACE"] = ""  # it reads any other text as yes
        if self.version < (1, 2):
            given["TF_BAZEL_TARGETS"] = TARGET  # it fetches the dependencies of these, or else of everything
        if (1, 8) <= self.version < (1, 13):
            given["TF_NCCL_VERSION"] = "1.3"  # the one that Bazel fetches, in place of an installed one
        return given | self._cuda() | self.build.wanted.variables

    def expected(self) -> list[str]:
        """FILE=TEXT for what configure must have written."""
        given = self.variables()
        defines = {"jemalloc": "with_jemalloc", "xla": "with_xla_support"}
        texts = [
            f"{defines[name]}=true"
            for name in defines
            if given[_SWITCHES[name][0]] == "1"
            and (self.version < (1, 12) or (name == "xla" and self.version < (2,)))
        ]
        options = [f"--copt={option}" for option in given["CC_OPT_FLAGS"].split()]
        if self.version < (1, 2):
            # It writes nothing of CUDA down: it checks the libraries, and the build reads the same variables.
            written = [f".bazelrc={text}" for text in texts if self.version >= (1, 1)]
            return [*written, *(f"tools/bazel.rc={text}" for text in (self.python, *options))]
        texts += [*options, f'PYTHON_BIN_PATH="{given["PYTHON_BIN_PATH"]}"']
        if self.toolkit:
            # From 1.14 it writes where it found the toolkit, with its links resolved.
            found = {"CUDA_TOOLKIT_PATH"} if self.build.era == "cuda-paths" else set()
            texts += [
                f'{name}="{given[name]}"' for name in _READ_BACK.split() if name in given.keys() - found
            ]
            texts += [f'TF_CUDA_PATHS="{given["TF_CUDA_PATHS"]}"'] if found else []
            texts += ["build --config=cuda"] if self.version >= (1, 3) else ['TF_NEED_CUDA="1"']
        return [f"{_CONFIGURED}={text}" for text in texts]

    def flags(self) -> list[str]:
        """For `bazel build`."""
        flags = ["--config=opt", *(["--config=cuda"] if self.toolkit else [])]
        if self.version < (2, 6):
            # Otherwise nearly all of it is compiled twice, as the tool that generates the API imports it.
            flags.append("--distinct_host_configuration=false")
        if self.version >= (2, 20):
            # Bazel would download the LLVM of the first registered toolchain, whether it uses that or not.
            flags.append("--extra_toolchains=@local_config_cc_toolchains//:all")
        if self.version >= (2, 21):
            flags.append("--config=clang_local")
        if self.toolkit and self.build.era == "hermetic":
            flags += self._list_hermetic_cuda_flags()
        if self.version >= (2, 19):
            flags += ["--repo_env=ML_WHEEL_TYPE=release", "--repo_env=ML_WHEEL_VERSION_SUFFIX="]
        if self.version >= (2, 16):
            flags.append("--repo_env=WHEEL_NAME=tensorflow")
        if self.version >= (2, 19):
            flags.append("--repo_env=USE_PYWRAP_RULES=1")
        if self.features["mkl"]:
            flags.append("--config=mkl")
        if self.version >= (1, 12):
            off = [feature for feature, on in self.build.wanted.features.items() if not on]
            flags += [f"--define={_LEFT_OUT[feature]}=true" for feature in off if feature in _LEFT_OUT]
            flags += ["--define=with_xla_support=false"] * ("xla" in off)
        return flags

    def _list_hermetic_cuda_flags(self) -> list[str]:
        """The checkout's own configurations set these too, and the last value wins."""
        flags = ["--config=cuda_wheel"]
        if self.version >= (2, 21):
            flags.append("--crosstool_top=@local_config_cuda//crosstool:toolchain")
        if self.cuda_compiler == "nvcc":
            variable = "TF_NVCC_CLANG" if self.clang else "CUDA_NVCC"
            flags += [f"--repo_env={variable}=1", "--@local_config_cuda//:cuda_compiler=nvcc"]
        # Given dotted capabilities, the rules sort them as text, and keep PTX for 8.6 rather than 12.0.
        *older, newest = [capability.replace(".", "") for capability in self.fit.capabilities]
        targets = ",".join([*(f"sm_{number}" for number in older), f"compute_{newest}"])
        values = self._cuda() | {"HERMETIC_CUDA_COMPUTE_CAPABILITIES": targets} | self.build.wanted.variables
        return [*flags, *(f"--repo_env={name}={values[name]}" for name in self._cuda())]

    def _cuda(self) -> dict[str, str]:
        if not self.toolkit:
            return {}
        capabilities = ",".join(self.fit.capabilities)
        if self.build.era == "hermetic":
            return {
                "HERMETIC_CUDA_VERSION": self.build.declared_cuda,
                "HERMETIC_CUDNN_VERSION": shorten(f"{self.cudnn}.0", 3),
                "HERMETIC_CUDA_COMPUTE_CAPABILITIES": capabilities,
                "LOCAL_CUDA_PATH": self.cuda,
                "LOCAL_CUDNN_PATH": self.cuda,
            }
        return {
            "CUDA_TOOLKIT_PATH": self.cuda,
            "CUDNN_INSTALL_PATH": self.cuda,
            "TF_CUDA_PATHS": self.cuda,
            "TF_CUDA_VERSION": self.toolkit.version,
            # The oldest configure looks for libcudnn.so.VERSION, which exists for the major version.
            "TF_CUDNN_VERSION": shorten(self.cudnn, 1),
            "TF_CUDA_COMPUTE_CAPABILITIES": capabilities,
        }
