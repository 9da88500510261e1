"""`nvidia-smi -q -x`: the one form of its output that has kept its shape from driver 375 on."""

import re
from dataclasses import dataclass
from typing import Literal
from xml.etree import ElementTree

from gpurig.facts.probe import Probe
from gpurig.inspection.limit import ran


@dataclass(frozen=True)
class SmiGpu:
    address: str  # as sysfs spells it
    name: str
    memory_mib: int | None
    mig: bool
    processes: tuple[str, ...]  # "python (1234)", for those that compute


@dataclass(frozen=True)
class Smi:
    state: Literal["answered", "absent", "spared", "failed", "unread", "hung"]
    complaint: str = ""
    driver: str | None = None
    cuda: str | None = None  # the newest that the driver runs, not one that is installed
    gpus: tuple[SmiGpu, ...] = ()


@dataclass(frozen=True)
class SmiProbe(Probe[Smi]):
    # Without persistence mode, a machine with eight cards takes several seconds to wake them.
    seconds: int = 20

    about = "nvidia-smi's report"
    function = "probe_smi"

    def read(self, output: str) -> Smi:
        if output in ("", "spared\n"):
            return Smi("spared" if output else "absent")
        result = ran(output)
        if result.hung:
            return Smi("hung", f"it gave no answer in {self.seconds} seconds")
        return parse(result.output, result.status)


def parse(text: str, status: int = 0) -> Smi:
    """Warnings may surround the document, and one lost card may fail the command for all."""
    document = re.search(r"(?s)<nvidia_smi_log>.*</nvidia_smi_log>", text)
    beside = text.replace(document[0], "") if document else text
    said = " ".join(line.strip() for line in beside.splitlines() if line.strip()[:1] not in ("", "<"))[:400]
    try:
        root = ElementTree.fromstring(_well_formed(document[0]) if document else "")
    except ElementTree.ParseError:
        return Smi("failed" if status else "unread", said.rstrip(".") or f"exit status {status}")
    return Smi(
        "answered",
        complaint=said.rstrip(".") if status else "",
        driver=_version(root, "kmd_version", "driver_version"),
        cuda=_version(root, "cuda_umd_version", "cuda_version"),
        gpus=tuple(map(_gpu, root.findall("gpu"))),
    )


def _well_formed(document: str) -> str:
    """A process chooses its own name, which is printed as it is."""
    document = re.sub(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]", "?", document)
    document = re.sub(r"&(?!(?:amp|lt|gt|quot|apos);)", "&amp;", document)
    return re.sub(
        r"<(process_name|product_name)>(.*)</\1>",
        lambda found: f"<{found[1]}>{found[2].replace('<', '&lt;').replace('>', '&gt;')}</{found[1]}>",
        document,
    )


def _version(root: ElementTree.Element, *tags: str) -> str | None:
    # From 610, a note of deprecation follows the number under its old name.
    matches = (re.match(r"\s*(\d+(?:\.\d+)+)", root.findtext(tag, "")) for tag in tags)
    return next((found[1] for found in matches if found), None)


def _gpu(element: ElementTree.Element) -> SmiGpu:
    memory = re.match(r"(\d{1,12}) MiB", element.findtext("fb_memory_usage/total", ""))
    return SmiGpu(
        address=re.sub(r"^0+(?=[0-9a-f]{4}:)", "", element.get("id", "").lower()),
        name=element.findtext("product_name", "").strip(),
        memory_mib=int(memory[1]) if memory else None,
        mig=element.findtext("mig_mode/current_mig") == "Enabled",
        processes=tuple(
            f"{program(process.findtext('process_name', ''))} ({process.findtext('pid')})"
            for process in element.findall("processes/process_info")
            if "C" in process.findtext("type", "C")
        ),
    )


def program(command: str) -> str:
    """Its name alone: a command line may hold a secret."""
    return command.strip().partition(" ")[0].rpartition("/")[2] or "?"
