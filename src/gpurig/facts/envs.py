"""What was put into the Python environments. Whether it is still there is their receipts' business."""

from dataclasses import dataclass

from gpurig.facts.probe import Probe, fields, records
from gpurig.resolve.machine import InstalledEnv


@dataclass(frozen=True)
class EnvState:
    key: str | None
    installed: InstalledEnv
    needs: tuple[str, ...]  # the CUDA libraries that its wheels are linked to, and do not bring


@dataclass(frozen=True)
class EnvsProbe(Probe[dict[str, EnvState]]):
    folder: str
    names: tuple[str, ...]
    about = "the environments"
    function = "probe_envs"

    def read(self, output: str) -> dict[str, EnvState]:
        found = {}
        for block in output.split("\n\n"):
            one, many = fields(block), records(block)
            if "python" in one:
                packages = {
                    name: version
                    for name, _, version in (each.partition(" ") for each in many.get("package", ()))
                }
                found[one["env"]] = EnvState(
                    one.get("key"), InstalledEnv(one["python"], packages), tuple(many.get("needs", ()))
                )
        return found
