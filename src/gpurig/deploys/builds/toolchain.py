"""Installs the compiler that the resolver selected, with the archiver, linker and headers that it needs."""

from dataclasses import dataclass

from gpurig.deploys.site import Site
from gpurig.engine.steps import Resource
from gpurig.operations.conda import conda_recipe
from gpurig.operations.packages import Needs
from gpurig.operations.trees import Recipe, Tree, key_of
from gpurig.resolve.target import Compiler
from gpurig.script import call
from gpurig.sources.pins import Pins

_CXX_COMMANDS = {"gcc": "g++", "clang": "clang++", "cc": "c++"}
# Clang takes the C++ library's headers from a gcc. These are the oldest with all of C++17.
_CLANG_LIBSTDCXX = "9"


@dataclass(frozen=True)
class Toolchain:
    resources: tuple[Resource, ...]
    cc: str
    cxx: str
    identity: str  # for the wheel's key; the same under every prefix
    tools_directory: str = ""  # ar, ld and the rest under their plain names; empty for the system's own
    library_directory: str = ""  # the C++ runtime that it links against; empty for the system's own


def create_toolchain(site: Site, compiler: Compiler, command: str | None) -> Toolchain:
    """`command` is the stack's own `compiler`, if it has one."""
    if command:
        return _wrap_named_compiler(site, compiler, command)
    if compiler.source == "conda-forge":
        return _create_conda_toolchain(site, compiler)
    if compiler.source == "distro":
        cc, cxx = (f"{name}-{compiler.version}" for name in ("gcc", "g++"))
        return Toolchain((Needs((cxx,)),), f"/usr/bin/{cc}", f"/usr/bin/{cxx}", f"/usr/bin/{cc}")
    if site.system.is_mac:
        return Toolchain((), "clang", "clang++", "clang")
    return Toolchain((Needs(("g++",)),), "gcc", "g++", "gcc")


def _create_conda_toolchain(site: Site, compiler: Compiler) -> Toolchain:
    subdir, family, version = site.conda(None).subdir, compiler.family, compiler.version
    specs = [f"gxx_impl_{subdir}={version if family == 'gcc' else _CLANG_LIBSTDCXX}"]
    if family == "clang":
        specs += [f"clangxx={version}", f"lld={version}"]
    specs += [f"sysroot_{subdir}={compiler.sysroot}", "libxcrypt"]
    name, finish = f"toolchain-{family}-{version}", call("complete_toolchain", _get_triple(site))
    tree = _create_tree(site, name, str(compiler), specs, finish)
    cc, cxx = (f"{tree.path}/bin/{command}" for command in (family, _CXX_COMMANDS[family]))
    return Toolchain((tree,), cc, cxx, name, f"{tree.path}/tools", f"{tree.path}/lib")


def _wrap_named_compiler(site: Site, compiler: Compiler, cc: str) -> Toolchain:
    directory, separator, name = cc.rpartition("/")
    stem = next((stem for stem in _CXX_COMMANDS if stem in name), None)
    cxx = f"{directory}{separator}{name.replace(stem, _CXX_COMMANDS[stem], 1)}" if stem else cc
    identity = cc.removeprefix(site.prefix)
    if site.system.is_mac:
        return Toolchain((), cc, cxx, identity)
    family = compiler.family
    specs = [f"binutils_impl_{site.conda(None).subdir}", "libxcrypt", *(["lld"] if family == "clang" else [])]
    wrappers = (family, cc, _CXX_COMMANDS[family], cxx)
    finish = call("complete_named_compiler", _get_triple(site), *wrappers)
    tree = _create_tree(site, f"toolchain-{key_of(cc)[:12]}", f"Binary tools for {cc}", specs, finish)
    cc, cxx = (f"{tree.path}/wrappers/{command}" for command in wrappers[::2])
    return Toolchain((tree,), cc, cxx, identity, f"{tree.path}/tools")


def _create_tree(site: Site, name: str, label: str, specs: list[str], finish: str) -> Tree:
    def create_recipe(pins: Pins | None) -> Recipe:
        return conda_recipe(site.conda(pins), site.conda(pins).solve(*specs), site.cache, then=finish)

    return site.tree(site.private(name), label, key_of(specs, finish), create_recipe, needs=("curl",))


def _get_triple(site: Site) -> str:
    return f"{site.system.arch}-conda-linux-gnu"
