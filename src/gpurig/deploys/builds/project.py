"""What the builds of all projects share: source, compilers, Python and key. A recipe is a subclass."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from gpurig import onhost
from gpurig.deploys import cudnn_overlay
from gpurig.deploys.builds.probes import CpuProbe
from gpurig.deploys.builds.record import Fit, Record
from gpurig.deploys.builds.toolchain import Toolchain, create_toolchain
from gpurig.deploys.builds.workshop import Appetite, Workshop, in_front
from gpurig.deploys.compilers import host_compiler
from gpurig.deploys.library_path import library_path
from gpurig.deploys.pythons import INSTALLERS, env_trees
from gpurig.deploys.site import Site
from gpurig.engine.session import Session, current
from gpurig.engine.steps import Resource
from gpurig.errors import ImpossibleStack
from gpurig.onhost.urls import Url, strip_credentials
from gpurig.operations.downloads import tools_for
from gpurig.operations.trees import Recipe, key_of
from gpurig.resolve.target import Archive, Build, Env, Toolkit
from gpurig.script import call, lines
from gpurig.sources import controller
from gpurig.sources.download import Download
from gpurig.stack import model
from gpurig.stack.tables import Archived
from gpurig.versions import shorten
lazy from gpurig.deploys.builds.wheels import WheelTree


@dataclass(frozen=True, eq=False)
class Project(ABC):
    site: Site
    env: Env
    build: Build
    # Another build of this environment, which this one is compiled with.
    against: "WheelTree | None" = None  # noqa: UP037 - unquoted, dataclass would import in a circle

    upstream: ClassVar[str]
    appetite: ClassVar[Appetite]
    headers: ClassVar[tuple[str, ...]]  # of the toolkit
    usual_cpu: ClassVar[
        tuple[str, ...]
    ] = ()  # the features that it is built to use, where all hosts have them

    @abstractmethod
    def list_commands(self) -> tuple[str, ...]:
        """The host's commands that the build runs, apart from its toolchain."""

    @abstractmethod
    def inputs(self) -> tuple[object, ...]:
        """What decides the wheel, beyond what every project has."""

    @abstractmethod
    def requirements(self) -> tuple[str, ...]:
        """The Python packages that the build itself imports, apart from numpy."""

    @abstractmethod
    def steps(self, fit: Fit) -> str:
        """The script that turns $build/source into a wheel in $build/out."""

    @property
    def repository(self) -> str:
        return self.build.wanted.repository or self.upstream

    @property
    def options(self) -> tuple[str, ...]:
        """The user's own text that may hold options for the compiler."""
        return tuple(self.build.wanted.variables.values())

    @property
    def former_keys(self) -> tuple[str, ...]:
        """The keys under which an earlier release of gpurig installed a wheel that is still valid."""
        compiler = self.build.wanted.compiler or host_compiler(self.site, self.toolkit).gcc
        toolchain = self._compute_toolchain_key(
            compiler.removeprefix(self.site.prefix), self._requested_numpy
        )
        return tuple({self._compute_key(toolchain)} - {self.key})

    @property
    def linked_folders(self) -> tuple[str, ...]:
        """Those that develop mode may link to."""
        return ("source",)

    @property
    def name(self) -> str:
        return f"{self.build.wanted.project}-{self.env.name}"

    @property
    def develops(self) -> bool:
        return self.build.wanted.mode == "develop"

    @property
    def workshop(self) -> Workshop:
        return Workshop(self.site, self.name, self.appetite)

    @property
    def toolkit(self) -> Toolkit | None:
        return self.site.toolkit(self.build.cuda) if self.build.cuda else None

    @property
    def cuda(self) -> str:
        return self.site.path_of(self.toolkit) if self.toolkit else ""

    @property
    def python(self) -> str:
        return self.site.private(f"build-python-{self.env.name}-{self.build.wanted.project}")

    @property
    def revision(self) -> str:
        wanted = self.build.wanted
        return wanted.commit or wanted.ref or f"refs/tags/v{wanted.version}"

    @cached_property
    def archive(self) -> Download | None:
        return given_file(self.build.wanted) if self.build.wanted.archive else None

    @cached_property
    def patches(self) -> tuple[Download, ...]:
        return tuple(map(given_file, self.build.wanted.patches))

    @cached_property
    def compiler(self) -> Toolchain:
        return create_toolchain(self.site, self.build.compiler, self.build.wanted.compiler)

    @cached_property
    def source_key(self) -> str:
        wanted = self.build.wanted
        # A name means something only in its repository, and a commit is the same in all.
        origin = None if wanted.commit else wanted.repository and strip_credentials(wanted.repository)
        source = self.archive.sha256 if self.archive else (origin, self.revision)
        return key_of(source, [patch.sha256 for patch in self.patches])

    @cached_property
    def toolchain_key(self) -> str:
        """All that the build uses and that its own tool cannot see change."""
        return self._compute_toolchain_key(self.compiler.identity, self._numpy)

    def _compute_toolchain_key(self, compiler: str, numpy: tuple[str, ...]) -> str:
        system, toolkit = self.site.system, self.toolkit
        return key_of(
            (system.os, shorten(system.os_version, 2 if system.is_mac else 1), system.arch, system.glibc),
            toolkit and toolkit.release,
            self.cudnn_key if "cudnn.h" in self.headers else None,
            shorten(self.env.python, 2),
            compiler,
            numpy,
            self.env.wanted.as_of,
            self._whole_cpu(),
        )

    @cached_property
    def key(self) -> str:
        """The capabilities and the CPU features that hosts have are not in it: see `Fit`."""
        return self._compute_key(self.toolchain_key)

    def _compute_key(self, toolchain_key: str) -> str:
        wanted = self.build.wanted
        asked = (wanted.project, wanted.version, wanted.mode, wanted.cpu, sorted(wanted.variables.items()))
        return key_of(asked, self.source_key, toolchain_key, self.inputs())

    @property
    def cudnn_key(self) -> str | None:
        if not (toolkit := self.toolkit):
            return None
        if toolkit.cudnn:
            return cudnn_overlay.key_for(toolkit, toolkit.cudnn)
        return self.cudnn_version

    @property
    def cudnn_version(self) -> str:
        if self.toolkit and self.toolkit.cudnn:
            return self.toolkit.cudnn.version
        found = (each.cudnn for each in self.site.machine.toolkits if each.version == self.build.cuda)
        return next(found, None) or ""

    def needs(self, session: Session) -> Fit:
        """What this host asks of a wheel."""
        has, spelled = session.observe(CpuProbe()), self.build.wanted.cpu
        asked = re.findall(
            r"(?<![\w-])-m(sse4\.[12]|avx[0-9a-z]*|fma4?|f16c|bmi2)(?![\w-])", " ".join(self.options)
        )
        if lacking := [feature for feature in (*(spelled or ()), *asked) if feature not in has]:
            raise ImpossibleStack(
                f"{self.build.wanted.title} in env.{self.env.name} is to be built with {', '.join(lacking)}, "
                "which this host's CPU lacks. Leave that out: gpurig uses what the hosts have in common."
            )
        cpu = has.intersection(self.usual_cpu if spelled is None else spelled)
        return Fit(self.build.capabilities, tuple(sorted(cpu)))

    def obstacle(self, session: Session) -> str:
        if blocker := self.build.compiler.blocker:
            return f"{blocker}. Install a compiler that satisfies this, and name it as the build's compiler"
        return self.workshop.obstacle(session)

    def tools(self) -> tuple[str, ...]:
        fetching = tools_for(self.archive) if self.archive else ("git",)
        compiling = (*resource.tools() for resource in self.compiler.resources)
        return ("curl", *self._commands, *fetching, *compiling)

    def toolchain(self) -> Iterator[Resource]:
        """What only the host that builds needs."""
        yield from self.compiler.resources
        yield from env_trees(self.site, self.build_env(), self.python, [self.against] if self.against else [])

    def build_env(self) -> Env:
        # What is compiled against one numpy does not load under an older one.
        wanted = model.Env(
            packages=(*self.requirements(), *(self._numpy or ["numpy"])), as_of=self.env.wanted.as_of
        )
        return Env(f"{self.env.name}-build", wanted, self.env.python)

    def requests_for(self, package: str) -> tuple[str, ...]:
        listed = (*self.env.wanted.packages, *self.env.extra_packages)
        return tuple(text for text in listed if canonicalize_name(Requirement(text).name) == package)

    @property
    def files(self) -> tuple[Download, ...]:
        return (*filter(None, [self.archive]), *self.patches)

    def recipe(self, fit: Fit) -> Recipe:
        script = lines(
            in_front(
                "PATH",
                f"{self.workshop.folder}/bin",
                f"{self.python}/bin",
                *filter(None, (self.compiler.tools_directory, self.cuda and f"{self.cuda}/bin")),
            ),
            self._library_path(),
            self.checks(fit),
            self._source(),
            "leave_home",
            self.steps(fit),
            self._bundle_cxx_runtime(),
            self._develop(),
        )
        start = str(Record(self.key, fit))
        return Recipe(
            lines(self.workshop.run(start, self._commands, script), call("record_wheels", start)), self.files
        )

    def cpu_flags(self, fit: Fit) -> list[str]:
        return [f"-m{feature}" for feature in fit.cpu]

    @property
    def _commands(self) -> tuple[str, ...]:
        return (*self.list_commands(), *["patch"] * bool(self.patches))

    @property
    def _numpy(self) -> tuple[str, ...]:
        """The environment's requirements on numpy: the user's own, and the catalog's limits."""
        limits = (text for text in self.env.constraints if Requirement(text).name == "numpy")
        return (*self._requested_numpy, *limits)

    @property
    def _requested_numpy(self) -> tuple[str, ...]:
        return tuple(text for text in self.requests_for("numpy") if Requirement(text).specifier)

    def _whole_cpu(self) -> list[str]:
        """With -march, the compiler may use anything that the builder has, so only its like can share."""
        if not re.search("-m(arch|cpu)=", " ".join(self.options)):
            return []
        return sorted(current().observe(CpuProbe()))

    def _library_path(self) -> str:
        if not self.toolkit:
            return ""
        variable, folders = library_path(self.site, [self.cuda])
        return in_front(variable, *folders)

    def checks(self, fit: Fit) -> str:
        """Seconds spent on what would otherwise fail after hours."""
        command = (self.compiler.cxx, "-std=c++11", *self.cpu_flags(fit))
        lazy_binding = ("-undefined", "dynamic_lookup") if self.site.system.is_mac else ()
        checks = [call("check_compiler", *command), call("check_python_extension", *command, *lazy_binding)]
        checks.append("check_wheel_packaging")
        if self.uses_nvcc(fit):
            numbers = [capability.replace(".", "") for capability in fit.capabilities]
            targets = [f"-gencode=arch=compute_{number},code=sm_{number}" for number in numbers]
            checks.append(call("check_nvcc", self.cuda, self.compiler.cxx, " ".join(self.headers), *targets))
        return lines(*checks)

    def uses_nvcc(self, fit: Fit) -> bool:
        return bool(self.toolkit)

    def _source(self) -> str:
        cached = self.site.cached
        if self.archive:
            parts = {"source": call("source_from_archive", cached(self.archive), self.archive.name)}
        else:
            url = Url.parse(self.repository)
            address, login = url.without_login, url.text if url.login else ""
            parts = {
                "source": call("source_from_git", login, address, self.revision),
                "submodules": call("source_submodules", login),
            }
        for number, patch in enumerate(self.patches):
            parts[f"patch-{number}"] = call("source_patch", cached(patch), patch.name)
        return lines(*(call("once", name, self.source_key, script) for name, script in parts.items()))

    def _develop(self) -> str:
        if not self.develops:
            return ""
        tree, *sources = (f"{self.workshop.folder}/{name}" for name in ("develop", *self.linked_folders))
        return lines(call("discard", tree), self._process_wheel("develop.py", tree, *sources))

    def _bundle_cxx_runtime(self) -> str:
        directory = self.compiler.library_directory
        return self._process_wheel("cxx_runtime.py", directory) if directory else ""

    def _process_wheel(self, program_name: str, *arguments: str) -> str:
        program = Path(onhost.__file__).with_name(program_name).read_text(encoding="utf-8")
        return call("process_wheel", f"{self.site.private(INSTALLERS)}/bin/python", program, *arguments)


def given_file(table: Archived) -> Download:
    assert table.archive
    return controller.as_download(Archive(table.archive, table.sha256))
