"""The containers that would lose their GPUs if systemd reloaded its units."""

from dataclasses import dataclass

from gpurig.facts.probe import Probe, records


@dataclass(frozen=True)
class GpuContainers:
    running: list[str]  # a description of each
    # Docker has systemd's cgroup driver and NVIDIA's hook, so such a container can start at any time.
    has_legacy_hook: bool


@dataclass(frozen=True)
class GpuContainersProbe(Probe[GpuContainers]):
    about = "the containers that have a GPU"
    function = "probe_gpu_containers"

    def read(self, output: str) -> GpuContainers:
        found, running = records(output), []
        for unit, _, process in (line.partition(" ") for line in found.get("container", ())):
            short_id = unit.rpartition("-")[2][:12]
            running.append(
                f"container {short_id} ({process or 'idle'}; a reload of systemd would take its GPUs)"
            )
        return GpuContainers(running, "hook" in found)
