"""Bazel at an exact version. Versions sit side by side, and PREFIX/bin/bazel leads to the stack's own."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from gpurig.deploys.site import Site
from gpurig.engine.session import Session
from gpurig.engine.steps import Resource, Step
from gpurig.operations.conda import conda_recipe
from gpurig.operations.downloads import tools_for
from gpurig.operations.files import Link
from gpurig.operations.trees import Recipe, Tree, key_of
from gpurig.report import Finding
from gpurig.resolve.target import Archive
from gpurig.script import call, lines
from gpurig.sources import bazel as releases
from gpurig.sources import controller
from gpurig.sources.download import Download
from gpurig.sources.pins import Pins
from gpurig.stack.model import Bazel
from gpurig.templating import render
from gpurig.versions import numbers
lazy from gpurig.deploys.builds.bootstrap import bootstrap_recipe


@dataclass(frozen=True)
class Command(Link):
    """A Bazel that someone else put there stays, and ours gets a name with its version."""

    version: str

    def steps(self, session: Session) -> Iterator[Step]:
        seen = session.observe(self.probes()[0])
        ours = "/lib/gpurig/bazel-" in (seen.link or "") or session.observe(self.probes()[1])
        if ours or not int(seen.mode or "0", 8) & 0o111:
            yield from super().steps(session)
            return
        beside = Link(f"{self.path}-{self.version}", self.target, self.owner)
        evidence = (
            f"{self.path} is not gpurig's and stays as it is, so Bazel {self.version} is {beside.path}."
        )
        session.note(
            Finding("other-bazel", "warning", evidence, "Remove the other one to give this its name.")
        )
        session.expect(beside.probes())
        yield from beside.steps(session)


def resources(site: Site) -> Iterator[Resource]:
    if site.target.bazel:
        tree = bazel_tree(site, site.target.bazel)
        yield tree
        yield Command(f"{site.prefix}/bin/bazel", f"{tree.path}/bazel", site.owner, site.target.bazel.version)


def bazel_tree(site: Site, bazel: Bazel) -> Tree:
    """The command is `bazel` at the top of the tree."""
    if site.target.bazel and site.target.bazel.version == bazel.version:
        bazel = site.target.bazel
    tree = partial(site.tree, site.private(f"bazel-{bazel.version}"))
    if bazel.source == "conda-forge":
        label, key = f"Bazel {bazel.version} from conda-forge", key_of("bazel", bazel.source, bazel.version)
        return tree(label, key, partial(_from_conda, site, bazel), needs=("curl",))
    file = controller.as_download(Archive(bazel.archive, bazel.sha256)) if bazel.archive else None
    if (
        _is_source(file)
        if file
        else bazel.source == "bootstrap" or not releases.has_binary(bazel.version, _platform(site))
    ):
        label, key = (
            f"Bazel {bazel.version} built from source",
            key_of("bazel", "dist", bazel.version, file and file.sha256),
        )
        tools = ("curl", "bash", "g++", "unzip", "zip", *(tools_for(file) if file else ()))
        return tree(label, key, partial(_from_source, site, bazel, file), needs=tools)
    needs = ("curl", "unzip") if file or releases.is_installer(bazel.version) else ("curl",)
    key = key_of("bazel", bazel.version, file and file.sha256)
    label = f"Bazel {bazel.version} from {file.name if file else 'its release files'}"
    return tree(label, key, partial(_from_file, site, bazel, file), needs=needs)


def _platform(site: Site) -> str:
    return releases.platform_of(site.system.arch, site.system.is_mac)


def _is_source(file: Download) -> bool:
    """For a file on a server, only its name can tell."""
    if file.is_remote:
        return file.name.endswith((".zip", ".tar", ".tgz", ".gz", ".xz", ".bz2"))
    with Path(file.location).open("rb") as content:
        return content.read(5).startswith((b"PK", b"\x1f\x8b", b"\xfd7zXZ", b"BZh"))


def _from_source(site: Site, bazel: Bazel, file: Download | None, pins: Pins | None) -> Recipe:
    dist = file or releases.dist_file(bazel.version, bazel.sha256, site.stack.mirrors.bazel)
    return bootstrap_recipe(site, bazel.version, dist, _launcher(bazel), pins)


def _from_conda(site: Site, bazel: Bazel, pins: Pins | None) -> Recipe:
    finish = lines("bazel_settle_install_base", _launcher(bazel))
    return conda_recipe(
        site.conda(pins), site.conda(pins).solve(f"bazel=={bazel.version}"), site.cache, then=finish
    )


def _from_file(site: Site, bazel: Bazel, file: Download | None, pins: Pins | None) -> Recipe:
    file = file or releases.release_file(
        bazel.version, _platform(site), bazel.sha256, site.stack.mirrors.bazel
    )
    install = lines(call("bazel_from_file", site.cached(file), file.name), _launcher(bazel))
    if numbers(bazel.version) >= (0, 5):
        return Recipe(install, (file,))
    # Releases before 0.5 have no JDK inside, and run only on 8, which distributions have dropped.
    jdk = conda_recipe(site.conda(pins), site.conda(pins).solve("openjdk=8"), site.cache, then=install)
    return replace(jdk, files=(*jdk.files, file))


def _launcher(bazel: Bazel) -> str:
    knows_version_flag = numbers(bazel.version) >= (1,)
    return call("bazel_launcher", render("bazel.sh"), bazel.version if knows_version_flag else "")
