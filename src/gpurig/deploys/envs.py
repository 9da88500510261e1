"""Python environments, each set up to load its own CUDA libraries."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from gpurig.deploys.env_secrets import RedactedEnvs
from gpurig.deploys.library_path import library_path
from gpurig.deploys.pythons import env_trees
from gpurig.deploys.site import Site, home_of
from gpurig.deploys.source_builds import system_packages, wheels_for
from gpurig.engine.steps import Resource
from gpurig.operations.files import File, Owner
from gpurig.operations.settings import IniSettings, JsonSettings
from gpurig.resolve.target import Env
from gpurig.templating import render
from gpurig.versions import shorten


def resources(site: Site) -> Iterator[Resource]:
    envs = site.target.envs
    yield RedactedEnvs(f"{site.prefix}/envs", site.owner.user)
    yield from system_packages(site)
    for env in envs:
        yield from env_trees(site, env, path_of(site, env), wheels_for(site, env))
        yield from _selecting_cuda(site, env)
        if env.wanted.kernel:
            yield from _kernel(site, env)
    keras = {key: value for env in envs for key, value in env.wanted.keras.items()}
    theano = {
        (section, key): value
        for env in envs
        for section, settings in env.wanted.theano.items()
        for key, value in settings.items()
    }
    for user in site.users:
        if keras:
            yield JsonSettings("~/.keras/keras.json", home_of(user), keras)
        if theano:
            yield IniSettings("~/.theanorc", home_of(user), theano)


def path_of(site: Site, env: Env) -> str:
    return f"{site.prefix}/envs/{env.name}"


def _selecting_cuda(site: Site, env: Env) -> Iterator[Resource]:
    path = path_of(site, env)
    toolkits = [site.path_of(site.toolkit(version)) for version in site.toolkits_of(env)]
    variable, libraries = library_path(site, toolkits)
    values: dict[str, Any] = {
        "name": env.name,
        "path": path,
        "cuda": toolkits[0] if toolkits else None,
        "library_path": variable,
        "libraries": libraries,
    }
    packages = f"{path}/lib/python{shorten(env.python, 2)}/site-packages"
    yield File(f"{path}/bin/activate", render("env/activate.sh", **values), site.owner)
    yield File(f"{packages}/_gpurig_cuda.py", render("env/cuda_hook.py", **values), site.owner)
    yield File(f"{packages}/_gpurig_cuda.pth", render("env/cuda_hook.pth"), site.owner)


def _kernel(site: Site, env: Env) -> Iterator[Resource]:
    spec = create_kernel_spec(path_of(site, env))
    for path, owner in get_kernel_paths(site.prefix, site.owner, site.users, env.name):
        if path.startswith("~"):
            yield JsonSettings(path, owner, spec)
        else:
            yield File(path, json.dumps(spec, indent=1) + "\n", owner)


def create_kernel_spec(env_path: str) -> dict[str, Any]:
    command = [f"{env_path}/bin/python", "-m", "ipykernel", "-f", "{connection_file}"]
    return {"argv": command, "display_name": env_path.rpartition("/")[2], "language": "python"}


def get_kernel_paths(prefix: str, owner: Owner, users: Sequence[str], name: str) -> list[tuple[str, Owner]]:
    """Return the Jupyter kernel files of the environment `name`, each with who writes it."""
    if prefix in ("/usr", "/usr/local"):
        return [(f"{prefix}/share/jupyter/kernels/{name}/kernel.json", owner)]
    # Jupyter does not look in any other prefix.
    return [(f"~/.local/share/jupyter/kernels/{name}/kernel.json", home_of(user)) for user in users]
