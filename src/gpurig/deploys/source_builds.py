"""The wheels that environments build from source. The work is in `builds`, loaded on demand."""

from collections.abc import Iterator
from dataclasses import dataclass

from gpurig.deploys.site import Site
from gpurig.engine.session import Session, current
from gpurig.engine.steps import Resource, Step
from gpurig.operations.packages import Packages
from gpurig.resolve.target import Env
lazy from gpurig.deploys.builds.board import board_of
lazy from gpurig.deploys.builds.pytorch import PyTorch, Torchvision
lazy from gpurig.deploys.builds.tensorflow import TensorFlow
lazy from gpurig.deploys.builds.wheels import WheelTree, wheel_tree


@dataclass(frozen=True)
class Announcement(Resource):
    """Tells the other hosts of all this one's wheels at once, also if it has none."""

    wheels: "tuple[WheelTree, ...]"  # noqa: UP037 - unquoted, dataclass would load the builds on every run

    def steps(self, session: Session) -> list[Step]:
        board_of(session).announce(session, [wheel.member(session) for wheel in self.wheels])
        return []


def resources(site: Site) -> Iterator[Resource]:
    wheels = [*wheels_for(site, env) for env in site.target.envs]
    yield Announcement(tuple(wheels))
    if wheels:
        yield from system_packages(site)
    # All hosts take them in one order, so that two never wait for each other.
    yield from sorted(wheels, key=lambda wheel: (wheel.project.build.wanted.project, wheel.key))


def system_packages(site: Site) -> Iterator[Resource]:
    if names := sorted({*env.wanted.system_packages for env in site.target.envs}):
        yield Packages(tuple(names), site.platform)


def wheels_for(site: Site, env: Env) -> list[WheelTree]:
    if not env.builds:
        return []
    current().shell.load("deploys/builds")
    wheels: list[WheelTree] = []
    if env.tensorflow:
        wheels.append(wheel_tree(TensorFlow(site, env, env.tensorflow)))
    torch = wheel_tree(PyTorch(site, env, env.pytorch)) if env.pytorch else None
    vision = wheel_tree(Torchvision(site, env, env.torchvision, torch)) if env.torchvision else None
    return [*wheels, *filter(None, (torch, vision))]
