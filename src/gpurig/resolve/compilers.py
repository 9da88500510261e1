"""The compiler of a source build: one that the release, nvcc and the host's glibc all accept."""

from packaging.specifiers import SpecifierSet

from gpurig.catalog.rows import CompilerRange, CondaPackage
from gpurig.resolve.order import at_least, major
from gpurig.resolve.site import Site
from gpurig.resolve.target import Compiler, Toolkit
from gpurig.stack import builds
from gpurig.versions import numbers, shorten, within

_UNRESTRICTED = CompilerRange(package="", versions=SpecifierSet(), source="")
_OLDEST_SYSROOT = "2.17"


def get_compiler_range(source: builds.Source, site: Site) -> CompilerRange:
    """Return the last row that covers `source`, so that a user's row overrides the built-in ones."""
    rows = reversed(site.catalog.rows(CompilerRange))
    matches = (row for row in rows if row.package == source.package and row.versions.contains(source.version))
    return next(matches, _UNRESTRICTED)


def select_compiler(source: builds.Source, toolkit: Toolkit | None, site: Site) -> tuple[Compiler, str]:
    """Return the compiler for `source` on this host, and the reason for it."""
    if source.compiler:
        is_clang = "clang" in source.compiler.rpartition("/")[2]
        return Compiler("stack", "clang" if is_clang else "gcc"), "as the stack asks"
    if site.is_mac:
        return Compiler("system", "clang"), "from the selected Xcode"
    limits, release = get_compiler_range(source, site), f"{source.title} {shorten(source.version, 2)}"
    sysroot = limits.sysroot if site.has_glibc(limits.sysroot) else _OLDEST_SYSROOT
    if limits.clang:
        return Compiler("conda-forge", "clang", limits.clang, sysroot), f"{release} is built with Clang"

    constraints = [f"{release} takes gcc {_format_range(limits)}"] if limits.min_gcc or limits.max_gcc else []
    nvcc_limit = toolkit.max_gcc if toolkit else None
    if toolkit and nvcc_limit:
        constraints.append(f"nvcc {toolkit.version} takes gcc {nvcc_limit} at most")
    is_glibc_supported = not (limits.max_glibc and site.glibc) or at_least(limits.max_glibc, site.glibc or "")
    if not is_glibc_supported:
        constraints.append(f"it needs the headers of glibc {limits.max_glibc} or older")

    def is_supported(version: str) -> bool:
        upper_bounds = filter(None, (limits.max_gcc, nvcc_limit))
        return at_least(version, limits.min_gcc) and all(at_least(bound, version) for bound in upper_bounds)

    system_gcc = site.machine.gcc or (site.system.gcc if site.system else "")
    if is_glibc_supported and (not system_gcc or is_supported(system_gcc)):
        return Compiler("system", "gcc", system_gcc), "; ".join(constraints) or "the system's own"
    actual = f"the host has gcc {system_gcc or 'of an unknown version'}"
    reason = "; ".join([*constraints, actual if is_glibc_supported else f"{actual} and glibc {site.glibc}"])
    if versions := sorted(filter(is_supported, _list_conda_versions(site)), key=numbers):
        is_system_older = system_gcc and major(system_gcc) <= major(versions[0])
        return Compiler("conda-forge", "gcc", versions[0 if is_system_older else -1], sysroot), reason
    packaged = site.system.older_gcc if site.system and is_glibc_supported else ()
    if versions := sorted(filter(is_supported, packaged), key=numbers):
        return Compiler("distro", "gcc", versions[-1]), reason
    return Compiler("unavailable", "gcc", blocker=reason), reason


def get_declared_cuda(source: builds.Source, toolkit: Toolkit, site: Site) -> str:
    """Return the toolkit's release, or the nearest one of its version that the build rules accept."""
    release = shorten(f"{toolkit.release}.0", 3)
    accepted = [cuda for cuda in get_compiler_range(source, site).cuda if within(cuda, toolkit.version)]
    return release if not accepted or any(within(release, cuda) for cuda in accepted) else accepted[-1]


def _list_conda_versions(site: Site) -> list[str]:
    rows = site.catalog.rows(CondaPackage)
    return [row.version for row in rows if row.package == "gxx" and site.platform in row.platforms]


def _format_range(limits: CompilerRange) -> str:
    if limits.min_gcc and limits.max_gcc:
        return f"{limits.min_gcc} to {limits.max_gcc}"
    return f"{limits.min_gcc} or later" if limits.min_gcc else f"{limits.max_gcc} at most"
