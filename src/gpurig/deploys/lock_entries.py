"""Converts a host's resolved stack and its pins to a lock entry, for the lock file and for the history."""

from gpurig.deploys import envs, pythons
from gpurig.deploys.site import Site
from gpurig.lock.model import Entry, LockedDriver, LockedEnv, LockedToolkit, cards_of, digest, system_of
from gpurig.resolve.target import Driver, Env
from gpurig.sources.pins import Pins
from gpurig.stack.model import Stack
from gpurig.versions import within


def create_lock_entry(site: Site, stack: Stack, hosts: tuple[str, ...], pins: dict[str, Pins]) -> Entry:
    """Return the entry for `stack` on `hosts`. An environment that is not in `pins` is left out."""
    driver, machine = site.target.driver, site.machine
    env_pins = [(env, pins.get(site.lock_name(envs.path_of(site, env)))) for env in site.target.envs]
    return Entry(
        hosts=hosts,
        stack=digest(stack),
        os=system_of(machine),
        arch=machine.arch,
        gpus=cards_of(site.stack, machine),
        driver=LockedDriver(version=_get_driver_version(driver, machine.driver), modules=driver.modules)
        if driver and driver.branch
        else None,
        toolkits=tuple(
            LockedToolkit(
                version=each.version, release=each.release, cudnn=each.cudnn.version if each.cudnn else None
            )
            for each in site.target.toolkits
        ),
        envs={env.name: _create_locked_env(env, own_pins, site) for env, own_pins in env_pins if own_pins},
        pins=pins,
    )


def _get_driver_version(driver: Driver, installed: str | None) -> str:
    requested = driver.version or driver.branch
    return installed if installed and within(installed, requested) else requested


def _create_locked_env(env: Env, pins: Pins, site: Site) -> LockedEnv:
    exact = dict(line.split()[0].split("==") for line in pins.requirements if "==" in line.split()[0])
    installed = site.machine.envs.get(env.name)
    from_conda = installed.packages if installed and pythons.is_conda(env) else {}
    return LockedEnv(python=env.python, packages={**from_conda, **exact})
