"""Docker's settings, as far as they concern GPUs."""

import base64
import json
from dataclasses import dataclass

from gpurig.facts.probe import Probe, fields

SETTINGS = "/etc/docker/daemon.json"


@dataclass(frozen=True)
class Docker:
    toolkit: bool = False  # NVIDIA's container toolkit is installed
    damage: str = ""  # why Docker cannot read its settings
    runtime: str | None = None  # the program that they name as the runtime `nvidia`
    default_runtime: str | None = None


@dataclass(frozen=True)
class DockerProbe(Probe[Docker]):
    about = "Docker's settings"
    function = "probe_docker"

    def read(self, output: str) -> Docker:
        found = fields(output)
        toolkit = "toolkit" in found
        try:
            settings = json.loads(base64.b64decode(found.get("settings", "")).strip() or b"{}")
            runtime = (settings.get("runtimes") or {}).get("nvidia")
            path = None if runtime is None else str(runtime.get("path", ""))
            return Docker(toolkit, "", path, settings.get("default-runtime"))
        except ValueError as error:
            return Docker(toolkit, f"it is not JSON ({error})")
        except AttributeError:
            return Docker(toolkit, "it, or its runtimes, is not a JSON object")
