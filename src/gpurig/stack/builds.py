"""The tables for Bazel, for what an environment builds from source, and for how a fleet builds it."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, ValidationInfo, field_validator, model_validator

from gpurig.onhost.urls import normalize_urls
from gpurig.stack.tables import Abridged, Archived, Table, key
from gpurig.stack.values import (
    Capability,
    Commit,
    HostFolder,
    Line,
    Name,
    UserName,
    Version,
    VersionOrAuto,
    matching,
)

_like = partial(matching, secret=True)


Ref = Annotated[str, _like(r"\w[\w./+-]*", "a branch or a tag, such as r2.14")]
Repository = Annotated[
    str,
    _like(r"(https?|ssh|git|file)://[!-~]+|\w[\w.-]*@\w[\w.-]*:[!-~]+", "the address of a git repository"),
    AfterValidator(normalize_urls),
]
Endpoint = Annotated[
    str,
    _like(r"(https?|grpcs?)://[!-~]+", "an http://, https://, grpc:// or grpcs:// address without spaces"),
    AfterValidator(normalize_urls),
]
Variable = Annotated[str, _like(r"[A-Z_][A-Z0-9_]*", "the name of an environment variable, in capitals")]
Text = Annotated[str, _like(r"[^\x00-\x1f]*", "one line of text")]
CpuFeature = Literal["sse4.1", "sse4.2", "avx", "f16c", "avx2", "fma", "avx512f"]
Feature = Literal["xla", "mkl", "jemalloc", "gcp", "hdfs", "s3"]


class Bazel(Abridged):
    version: Version = key(..., "An exact release")
    source: Literal["bazel", "conda-forge", "bootstrap"] = key(
        "bazel", "`bazel`: its release files. `conda-forge`. `bootstrap`: built from its dist archive."
    )
    path: HostFolder | None = key(
        None,
        "A Bazel that was installed by hand. Where the host has it, it is checked and left alone; any "
        "other host gets a new one.",
    )

    @field_validator("version")
    @classmethod
    def _exact(cls, version: str) -> str:
        if version.count(".") != 2:
            raise ValueError(f"{version} is not an exact Bazel release such as 6.5.0")
        return version


class GivenFile(Abridged):
    """A file on the controller, or a table with an address and its sha256."""

    bare = "archive"

    archive: Line = key(..., "An `http(s)` address, or a file on the controller")


class Source(Archived):
    """What every project's table has."""

    project: ClassVar[str]  # its key under `build`
    package: ClassVar[str]  # as pip knows it
    title: ClassVar[str]

    version: Version = key(..., "Fetches that version's tag, with submodules, and sets the defaults")
    commit: Commit | None = key(None, "A full commit id, in place of that tag")
    ref: Ref | None = key(
        None, "A branch or a tag, in place of that tag. A branch that moves is not followed."
    )
    repository: Repository | None = key(
        None, "A fork or a mirror", usually="the project's own, or `mirrors.tensorflow`"
    )
    patches: tuple[GivenFile, ...] = key(
        (),
        "Applied in order with `patch -p1`. Each is a file on the controller, or a table of `archive` "
        "and `sha256`.",
    )
    cuda: VersionOrAuto = key(
        "auto",
        'The toolkit. `cuda = "none"` in the environment\'s own table builds for the CPU.',
        usually="one that its makers use",
    )
    compiler: Line | None = key(
        None, "A gcc or clang command on the host", usually="one that the release and nvcc accept"
    )
    capabilities: tuple[Capability, ...] = key((), 'Such as `["6.1", "8.6"]`', usually="the host's cards")
    cpu: tuple[CpuFeature, ...] | None = key(
        None,
        "Exactly these of `sse4.1`, `sse4.2`, `avx`, `f16c`, `avx2`, `fma`, `avx512f`. A host that "
        "lacks one is refused.",
        usually="what the hosts that share the wheel have in common",
    )
    variables: dict[Variable, Text] = key(
        {}, "Environment variables for the build. They win over gpurig's own."
    )
    mode: Literal["wheel", "develop"] = key("wheel", "`wheel` or `develop`")

    @field_validator("variables", mode="before", json_schema_input_type=dict[str, str | int | bool])
    @classmethod
    def _switches_as_text(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {name: str(int(value)) if isinstance(value, int) else value for name, value in given.items()}

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        for one, other in (("archive", "ref"), ("archive", "repository"), ("commit", "ref")):
            if getattr(self, one) and getattr(self, other):
                raise ValueError(f"give either {one} or {other}, not both")
        return self


class TensorFlow(Source):
    project, package, title = "tensorflow", "tensorflow", "TensorFlow"

    cudnn: VersionOrAuto = key("auto", "cuDNN's version", usually="as its makers use")
    bazel: Bazel | None = key(
        None,
        "A version, or a table like `[bazel]`",
        usually="the source's `.bazelversion`, or else the tested one",
    )
    flags: tuple[Line, ...] = key((), "More options for `bazel build`")
    features: dict[Feature, bool] = key(
        {}, "Switches for `xla`, `mkl`, `jemalloc`, `gcp`, `hdfs` and `s3`", usually="by release"
    )


class PyTorch(Source):
    project, package, title = "pytorch", "torch", "PyTorch"

    cudnn: VersionOrAuto = key("auto", "cuDNN's version", usually="as its makers use")


class Torchvision(Source):
    project, package, title = "torchvision", "torchvision", "torchvision"


class Build(Table):
    tensorflow: TensorFlow | None = key(None, "Build TensorFlow")
    pytorch: PyTorch | None = key(None, "Build PyTorch")
    torchvision: Torchvision | None = key(None, "Build torchvision, against this environment's PyTorch")

    @property
    def sources(self) -> list[Source]:
        """In the order in which they are built."""
        return [source for source in (self.tensorflow, self.pytorch, self.torchvision) if source]

    @model_validator(mode="after")
    def _not_empty(self) -> Self:
        if not self.sources:
            raise ValueError("name what to build: tensorflow, pytorch or torchvision")
        return self


class FromEnvironment(Table):
    env: Variable = key(..., "The name of one of the controller's environment variables")


class Builds(Table):
    """Where and how builds run. Nothing here goes into a wheel, so a change rebuilds nothing."""

    builder: Line | None = key(
        None,
        "The host that builds, by its name in the inventory. It needs no card, and gets the stack like "
        "any other.",
        usually="the host with room for most compilers",
    )
    user: UserName | None = key(
        None,
        "Who compiles. Another than the SSH user needs a prefix that is root's.",
        usually="the SSH user, or `nobody` in place of root",
    )
    jobs: int | None = key(
        None,
        "Compilers, or remote actions, at once",
        usually="by cores and memory; 100 with an executor",
        ge=1,
    )
    disk_gb: int | None = key(None, "The room that a build must have", usually="by project", ge=0)
    store: Line | None = key(
        None,
        "Where the controller keeps wheels, relative to the stack file. A team can share one.",
        usually="`~/.local/share/gpurig/wheels`",
    )
    dependencies: tuple[GivenFile, ...] = key(
        (), "Copies of archives that Bazel would download, given like `patches`"
    )
    remote_cache: Endpoint | None = key(
        None, "Bazel's remote cache: an `http(s)` or `grpc(s)` address, which may hold `user:password@`"
    )
    remote_executor: Endpoint | None = key(
        None,
        "Bazel's remote execution: a `grpc(s)` address. Its workers need the toolkit, compiler and "
        "Python at the builder's paths.",
    )
    remote_instance: Line | None = key(None, "The instance name")
    remote_upload: bool = key(True, "Whether results go into the remote cache")
    remote_headers: dict[Name, Text | FromEnvironment] = key(
        {},
        'A table of headers. A value is text, or `{ env = "NAME" }` for the controller\'s variable of '
        "that name.",
    )
    remote_properties: dict[Name, Line] = key({}, "A table of execution properties")

    @field_validator("user")
    @classmethod
    def _not_root(cls, user: str | None) -> str | None:
        if user == "root":
            raise ValueError("builds do not run as root")
        return user

    @field_validator("store")
    @classmethod
    def _locate(cls, store: str | None, info: ValidationInfo) -> str | None:
        return store and str(
            Path((info.context or {}).get("folder", "."), Path(store).expanduser()).absolute()
        )

    @field_validator("remote_executor")
    @classmethod
    def _speaks_grpc(cls, address: str | None) -> str | None:
        if address and not urlsplit(address).scheme.startswith("grpc"):
            raise ValueError("remote execution takes a grpc:// or grpcs:// address")
        return address
