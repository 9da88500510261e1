"""A stack, exactly as the user wrote it. The resolver fills in whatever is "auto"."""

from collections.abc import Callable
from datetime import date
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import ValidationInfo, field_validator, model_validator

from gpurig.stack.builds import Bazel as Bazel
from gpurig.stack.builds import Build, Builds
from gpurig.stack.mirrors import Mirrors as Mirrors
from gpurig.stack.nvidia import Cuda as Cuda
from gpurig.stack.nvidia import Cudnn as Cudnn
from gpurig.stack.nvidia import Driver as Driver
from gpurig.stack.nvidia import Xcode
from gpurig.stack.requirements import RequirementsReader, without_hashes
from gpurig.stack.tables import Table, controller_file, key
from gpurig.stack.values import (
    HostFolder,
    Line,
    Name,
    PipRequirement,
    Setting,
    UserName,
    VersionOrAuto,
)
from gpurig.versions import shorten


class Profile(Table):
    users: tuple[UserName, ...] | None = key(
        None, "Whose own start-up files load the profile", usually="the SSH user, unless `everyone`"
    )
    everyone: bool = key(False, "Load it from the start-up files in `/etc`")
    modulefiles: bool = key(False, "Write Lmod files to `PREFIX/share/modulefiles/cuda`")


class Env(Table):
    python: VersionOrAuto = key("auto", "2.7 to the newest")
    kind: Literal["virtualenv", "conda"] | None = key(
        None, "`virtualenv` or `conda`", usually="`conda` if there are `conda` packages"
    )
    packages: tuple[PipRequirement, ...] = key((), "pip requirements, also `git+https://host/project@ref`")
    requirements: tuple[Line, ...] = key(
        (), "Requirements files on the controller. Hashes and `-r` are followed; other options are refused."
    )
    conda: tuple[Line, ...] = key((), "conda-forge packages")
    system_packages: tuple[Name, ...] = key(
        (), "The distribution's packages, such as those that a source package needs to build"
    )
    as_of: date | None = key(
        None,
        "Nothing released after this day, dependencies included. A virtualenv's Python and installer "
        "are exempt.",
    )
    cuda: VersionOrAuto | Literal["none"] = key("auto", "The toolkit to load, or `none` for CPU only")
    kernel: bool = key(False, "Register a Jupyter kernel")
    keras: dict[str, Setting] = key({}, "Settings merged into `~/.keras/keras.json` of the profile's users")
    theano: dict[Name, dict[Name, Setting]] = key(
        {}, 'The same for `~/.theanorc`, such as `theano.global.floatX = "float32"`'
    )
    build: Build | None = key(None, "What is built from source")
    path: HostFolder | None = key(
        None,
        "An environment that was installed by hand. Where the host has it, it is checked and left "
        "alone; any other host gets a new one under the prefix.",
    )
    _hashed: tuple[str, ...] = ()

    @property
    def hashed(self) -> tuple[str, ...]:
        """The lines of its requirements files that carry hashes, with them."""
        return self._hashed

    @model_validator(mode="wrap")
    @classmethod
    def _read_requirements(cls, value: Any, validate: Callable[[Any], Self], info: ValidationInfo) -> Self:
        env = validate(value)
        if env.kind == "virtualenv" and env.conda:
            raise ValueError("a virtualenv cannot hold conda packages")
        if isinstance(value, Env) or not env.requirements:
            return env
        reader = (info.context or {}).get("reader") or RequirementsReader()
        listed = reader.read_files(map(Path, env.requirements))
        env = env.model_copy(update={"packages": (*env.packages, *map(without_hashes, listed))})
        env._hashed = tuple(line for line in listed if line != without_hashes(line))
        return env

    @field_validator("requirements")
    @classmethod
    def _locate(cls, names: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        return tuple(controller_file(name, info) for name in names)


class Stack(Table):
    prefix: HostFolder = key(
        "/usr/local",
        "Where everything but the driver goes. It starts with `/` or `~/`, and holds none of `: ; # =`."
        " With an environment, it also holds no quotes, `$` or backslash.",
    )
    ldconfig: bool | None = key(
        None,
        "Enter the toolkits in `/etc/ld.so.conf.d`",
        usually="where the prefix is root's, and not in the SSH user's home or a temporary folder",
    )
    gpus: tuple[Line, ...] | None = key(
        None,
        'The cards to choose versions for, such as `["Tesla T4"]`. `--gpu` overrides it.',
        usually="the host's cards",
    )
    driver: Driver | None = key(None, "The NVIDIA driver. Without this table, the host's stays as it is.")
    cuda: tuple[Cuda, ...] = key((), "CUDA toolkits. `PREFIX/cuda` links to the first.")
    xcode: Xcode | None = key(None, "A Mac's developer tools")
    bazel: Bazel | None = key(None, "Bazel, as `PREFIX/bin/bazel`: a version, or a table")
    builds: Builds = key(..., "Where and how source builds run", default_factory=lambda: Builds())
    profile: Profile = key(..., "Whose shell finds the stack", default_factory=lambda: Profile())
    env: dict[Name, Env] = key({}, "Python environments, by name")
    mirrors: Mirrors = key(
        ...,
        "Addresses that stand for upstream ones. They may hold `user:password@`.",
        default_factory=lambda: Mirrors(),
    )

    @field_validator("env")
    @classmethod
    def _settings_agree(cls, envs: dict[str, Env]) -> dict[str, Env]:
        seen: dict[str, object] = {}
        for env in envs.values():
            settings = {f"keras.{name}": value for name, value in env.keras.items()}
            settings |= {
                f"theano.{section}.{name}": table[name]
                for section, table in env.theano.items()
                for name in table
            }
            for setting, value in settings.items():
                if seen.setdefault(setting, value) != value:
                    raise ValueError(
                        f"two environments set {setting} differently, but a user has one file for both"
                    )
        return envs

    @field_validator("cuda", mode="before", json_schema_input_type=tuple[Cuda, ...] | Cuda)
    @classmethod
    def _single_table(cls, value: Any) -> Any:
        return [value] if isinstance(value, dict) else value

    @field_validator("cuda")
    @classmethod
    def _distinct_folders(cls, toolkits: tuple[Cuda, ...]) -> tuple[Cuda, ...]:
        versions = [shorten(toolkit.version, 2) for toolkit in toolkits]
        for version in versions:
            if versions.count(version) > 1:
                raise ValueError(f"version {version} is listed twice, and both would go to one folder")
        return toolkits
