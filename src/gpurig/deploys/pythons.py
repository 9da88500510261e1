"""A Python environment as a tree, with the interpreter and the installers that it takes."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import product
from pathlib import Path

from gpurig import onhost
from gpurig.deploys.site import Site
from gpurig.errors import InputError
from gpurig.onhost.urls import strip_credentials
from gpurig.operations.conda import conda_recipe
from gpurig.operations.trees import Recipe, Tree, key_of
from gpurig.resolve.target import Env
from gpurig.script import call, lines
from gpurig.sources import nvidia
from gpurig.sources.pins import Pins
from gpurig.versions import shorten
lazy from gpurig.deploys.builds.installed import EnvWithWheels
lazy from gpurig.deploys.builds.wheels import WheelTree

INSTALLERS = "env-installers"
_INSTALLER_SPECS = ("python=3.12", "pip", "uv", "pyelftools")


def env_trees(site: Site, env: Env, path: str, wheels: Sequence[WheelTree] = ()) -> Iterator[Tree]:
    """The environment comes last."""
    # conda writes the prefix, unquoted, into Python and shell source.
    if found := re.search(r"""['"`$\\]""", site.prefix):
        raise InputError(f"A Python from conda-forge cannot live under a prefix with {found[0]} in it.")
    installers = conda_tree(site, INSTALLERS, "pip and uv", _INSTALLER_SPECS)
    yield installers
    base = None
    if not is_conda(env):
        # Python 2 has no venv module.
        specs = (f"python={env.python}", *(["virtualenv"] if env.python.startswith("2.") else []))
        base = conda_tree(site, f"python-{env.python}", f"Python {env.python}", specs)
        yield base
    sources = " ".join(requirements_of(env))
    keys = env_keys(env, wheels)
    tree = site.tree(
        path,
        f"Python {env.python} environment {env.name}",
        keys[0],
        partial(_recipe, site, env, installers, base, wheels),
        needs=("git",) * ("git+" in sources),
        # Its wheels may bring CUDA libraries, or turn out to need a toolkit.
        licence=nvidia.CUDA_LICENCE if site.machine.gpus and env.wanted.cuda != "none" else "",
    )
    if wheels:
        tree = EnvWithWheels(**vars(tree), wheels=wheels, keys=keys)
    yield tree


def is_conda(env: Env) -> bool:
    return env.wanted.kind == "conda" or bool(env.wanted.conda)


def requirements_of(env: Env) -> list[str]:
    return [*env.wanted.packages, *env.extra_packages, *(["ipykernel"] if env.wanted.kernel else [])]


def env_keys(env: Env, wheels: Sequence[WheelTree]) -> tuple[str, ...]:
    """Its key, then those under which an earlier gpurig may have installed the same."""
    asked = (
        [*map(strip_credentials, requirements_of(env))],
        env.wanted.conda,
        is_conda(env),
        env.constraints,
        env.conda_constraints,
        env.wanted.hashed,
    )
    of_wheels = product(*((wheel.key, *wheel.project.former_keys) for wheel in wheels))
    return tuple(key_of(_basis(env), asked, keys) for keys in of_wheels)


def _basis(env: Env) -> str:
    return key_of("env", env.python, env.wanted.as_of, env.torch_backend)


def conda_tree(site: Site, name: str, label: str, specs: tuple[str, ...]) -> Tree:
    def recipe(pins: Pins | None) -> Recipe:
        return conda_recipe(site.conda(pins), site.conda(pins).solve(*specs), site.cache)

    return site.tree(site.private(name), f"{label} from conda-forge", key_of(specs), recipe, needs=("curl",))


def _recipe(
    site: Site, env: Env, installers: Tree, base: Tree | None, wheels: Sequence[Tree], pins: Pins | None
) -> Recipe:
    request = {
        "python": shorten(env.python, 2),
        "base": base and f"{base.path}/bin/python",
        "requirements": requirements_of(env),
        "constraints": env.constraints,
        "wheel_folders": [wheel.path for wheel in wheels],
        "hashed": env.wanted.hashed,
        "locked": pins.requirements if pins else None,
        "as_of": env.wanted.as_of and env.wanted.as_of.isoformat(),
        "torch_backend": env.torch_backend,
        "index": site.stack.mirrors.pypi,
        "torch_index": site.stack.mirrors.pytorch,
        "basis": _basis(env),
    }
    script = lines(_programs(), call("python_env", installers.path, json.dumps(request)))
    if base:
        return Recipe(script)
    specs = (f"python={env.python}", "pip", *env.wanted.conda, *env.conda_constraints)
    return conda_recipe(
        site.conda(pins), site.conda(pins).solve(*specs, as_of=env.wanted.as_of), site.cache, then=script
    )


@cache
def _programs() -> str:
    files = sorted(Path(onhost.__file__).parent.glob("*.py"))
    return lines(*(call("onhost_file", file.name, file.read_text(encoding="utf-8")) for file in files))
