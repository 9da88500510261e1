"""The shell profile, and the lines in each user's start-up files that load it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from gpurig.deploys.profile_hooks import SYNTAXES, HookBlock, HookFile, get_profile_path
from gpurig.deploys.site import ROOT, Site, home_of
from gpurig.engine.session import Session
from gpurig.engine.steps import Resource, Step
from gpurig.errors import HostError
from gpurig.facts.paths import PathProbe
from gpurig.facts.probe import Probe
from gpurig.facts.system import AccountProbe
from gpurig.operations.files import File
from gpurig.report import Finding
from gpurig.templating import render

_FISH = ".config/fish/conf.d/gpurig.fish"
_DOTFILES = (".bash_profile", ".bash_login", ".profile", ".bashrc", ".zshenv", ".tcshrc", ".cshrc", _FISH)


def resources(site: Site) -> Iterator[Resource]:
    if not (site.target.toolkits or site.target.bazel):
        return
    toolkits = site.target.toolkits
    on_mac = site.path_of(toolkits[0]) if toolkits and site.system.is_mac else None
    for syntax in SYNTAXES:
        text = profile_text(syntax, site.prefix, with_cuda=bool(toolkits), mac_toolkit=on_mac)
        yield File(get_profile_path(site.prefix, syntax), text, site.owner)
    if site.stack.profile.everyone:
        shells = {"login", *site.system.shells}
        for shell, (path, syntax) in site.platform.shared_startup.items():
            if shell in shells and "gpurig" in path:
                yield HookFile(path, ROOT, site.prefix, syntax)
            elif shell in shells:
                yield HookBlock(path, ROOT, site.prefix, syntax, at_top=shell != "login")
    for user in site.users:
        yield Dotfiles(user, site.prefix)
    if site.stack.profile.modulefiles:
        for toolkit in site.target.toolkits:
            text = render("modulefile.lua", version=toolkit.version, cuda=site.path_of(toolkit))
            yield File(f"{site.prefix}/share/modulefiles/cuda/{toolkit.version}.lua", text, site.owner)


def profile_text(syntax: str, prefix: str, *, with_cuda: bool, mac_toolkit: str | None = None) -> str:
    cuda, macos = mac_toolkit or f"{prefix}/cuda", bool(mac_toolkit)
    lib = "lib" if macos else "lib64"
    # A Mac's CUDA driver keeps libcuda.dylib apart from the toolkit.
    libraries = [f"{cuda}/{lib}", f"{cuda}/extras/CUPTI/{lib}", *["/usr/local/cuda/lib"] * macos]
    lists = {"PATH": [f"{cuda}/bin"] * with_cuda + [f"{prefix}/bin"] * (prefix not in ("/usr", "/usr/local"))}
    if with_cuda:
        lists |= dict.fromkeys(["LD_LIBRARY_PATH"] + ["DYLD_LIBRARY_PATH"] * macos, libraries)
    variables = dict.fromkeys(["CUDA_ROOT", "CUDA_HOME"] * with_cuda, cuda)
    return render(f"profile.{syntax}", variables=variables, lists={k: v for k, v in lists.items() if v})


def dotfile_probes(user: str) -> list[Probe[Any]]:
    return [AccountProbe(user), *(_dotfile(user, name) for name in _DOTFILES)]


def _dotfile(user: str, name: str) -> PathProbe:
    return PathProbe(f"~/{name}", user=user)


@dataclass(frozen=True)
class Dotfiles(Resource):
    user: str
    prefix: str

    def probes(self) -> list[Probe[Any]]:
        return dotfile_probes(self.user)

    def steps(self, session: Session) -> Iterator[Step]:
        if not (account := session.observe(AccountProbe(self.user))):
            raise HostError(
                f"There is no user {self.user} here. Create the account, or correct profile.users."
            )
        present = {
            name: seen for name in _DOTFILES if (seen := session.observe(_dotfile(self.user, name))).kind
        }
        for block in self._blocks(account.shell, set(present)):
            yield from block.steps(session)
        places = {seen.path: seen.content.decode(errors="replace") for seen in present.values()}
        if self.user == session.shell.login.user:
            inherited = session.shell.login.environment.get("LD_LIBRARY_PATH", "")
            places[f"the environment of {self.user}"] = f"LD_LIBRARY_PATH={inherited}"
        for place, text in places.items():
            if value := empty_library_element(text):
                evidence = (
                    f"LD_LIBRARY_PATH in {place} has an empty element ({value}): it means the current folder."
                )
                session.note(Finding("ld-path-empty-element", "warning", evidence, "Remove the stray colon."))

    def _blocks(self, shell: str, present: set[str]) -> list[HookBlock]:
        def block(name: str, syntax: str = "sh", **options: Any) -> HookBlock:
            return HookBlock(f"~/{name}", home_of(self.user), self.prefix, syntax, **options)

        if shell == "bash":
            # bash reads only the first login file that it finds, so a new first one must read the old.
            shadowed = next((name for name in (".bash_login", ".profile") if name in present), None)
            chain = render("bash_profile", shadowed=shadowed)
            # `ssh host command` reads only .bashrc, and the usual one returns early for it.
            return [block(".bash_profile", initial_content=chain), block(".bashrc", at_top=True)]
        if shell == "zsh":
            return [block(".zshenv")]
        if shell == "fish":
            return [block(_FISH, "fish")]
        if shell in ("tcsh", "csh"):
            return [block(".tcshrc" if ".tcshrc" in present else ".cshrc", "csh", at_top=True)]
        return [block(".profile")]


def empty_library_element(text: str) -> str | None:
    values = re.findall(r"""(?m)^[ \t]*(?:export |setenv )?LD_LIBRARY_PATH[= ]["']?([^\s"';]+)""", text)
    plain = {value: re.sub(r"\$\{.*\}", "x", value) for value in values}
    return next((value for value, bare in plain.items() if "" in bare.split(":")), None)
