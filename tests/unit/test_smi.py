"""nvidia-smi's report, from real captures, and commands that hang."""

import subprocess
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpurig.facts.probe import script_of
from gpurig.inspection import smi
from gpurig.script import library
from tests.lab import gpus
from tests.lab.cli import CHECKOUT

CAPTURES = CHECKOUT.parent / "shared/facts/data/nvidia-smi/xml"

# Driver and CUDA; then each card's address, name and memory. Model-labelled, from the files' own text.
EXPECTED = {
    "a100-sxm4-v12.xml": ("535.54.03", "12.2", [("0000:01:00.0", "NVIDIA A100-SXM4-80GB", 81920)]),
    "a10g.xml": ("515.105.01", "11.7", [("0000:00:1e.0", "NVIDIA A10G", 23028)]),
    "gtx-1070-ti.xml": (None, None, [("0000:01:00.0", "GeForce GTX 1070 Ti", 4096)]),
    "gtx-1660-ti.xml": ("418.43", "10.1", [("0000:43:00.0", "Graphics Device", 5912)]),
    "nvidia-smi-sample-xml-output": (
        "375.66",
        None,
        [("0000:04:00.0", "Tesla P100-PCIE-12GB", 12193), ("0000:82:00.0", "Tesla P100-PCIE-12GB", 12193)],
    ),
    "quadro-p2000-v12.xml": ("525.125.06", "12.0", [("0000:17:00.0", "Quadro P2000", 5120)]),
    "quadro-p400.xml": ("418.43", "10.1", [("0000:43:00.0", "Quadro P400", 1998)]),
    "rtx-3060-v12.xml": ("570.124.04", "12.8", [("0000:2d:00.0", "NVIDIA GeForce RTX 3060", 12288)]),
    "rtx-3080-v13.xml": ("595.58.03", "13.2", [("0000:0c:00.0", "NVIDIA GeForce RTX 3080", 10240)]),
    "rtx-3090-v12.xml": ("525.147.05", "12.0", [("0000:00:10.0", "NVIDIA GeForce RTX 3090", 24576)]),
    "rtx-4000-sff-ada-v13.xml": (
        "595.84",
        "13.2",
        [("0000:06:00.0", "NVIDIA RTX 4000 SFF Ada Generation", 20475)],
    ),
    "tesla-t4.xml": ("515.105.01", "11.7", [("0000:00:1e.0", "Tesla T4", 15360)]),
}


@pytest.mark.skipif(not CAPTURES.is_dir(), reason="the captures are not beside the checkout")
def test_every_capture_gives_its_values():
    reports = {file.name: smi.parse(file.read_text()) for file in CAPTURES.iterdir()}
    assert {
        name: (each.driver, each.cuda, [(gpu.address, gpu.name, gpu.memory_mib) for gpu in each.gpus])
        for name, each in reports.items()
    } == EXPECTED
    assert [name for name, each in reports.items() if each.gpus[0].mig] == ["a100-sxm4-v12.xml"]
    # Its one process only draws.
    assert reports["a10g.xml"].gpus[0].processes == ()


def test_a_note_of_deprecation_is_not_part_of_the_version():
    text = gpus.smi(
        "T4", driver="610.57.04 [Deprecated; will be removed in CUDA 14.0. Use KMD Version instead]"
    )
    assert smi.parse(text).driver == "610.57.04"


@given(
    st.text(st.characters(exclude_characters="\n\r", exclude_categories=["Cc", "Cs", "Cn"])).filter(
        lambda name: ";" not in name
    )
)
def test_any_name_stays_a_name(name):
    assert [gpu.name for gpu in smi.parse(gpus.smi(name, "next")).gpus] == [name.strip(), "next"]


@given(st.integers(0, 330), st.integers(0, 20), st.text(max_size=5))
def test_a_damaged_report_is_never_a_crash(at, cut, put):
    text = gpus.smi("T4")
    assert smi.parse(text[:at] + put + text[at + cut :]).state in ("answered", "unread")


def test_a_hang_is_left_behind_even_if_it_cannot_be_killed(tmp_path):
    # A process in its own session stands for one that is stuck in the driver: the signal does not reach it.
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\nsetsid -w sleep 9\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    probe = smi.SmiProbe(seconds=1)
    script = f"{library('engine', 'facts', 'inspection')}\nPATH={tmp_path}:$PATH\nprobe_system() {{ :; }}\nat_once '{script_of([probe])}'"
    started = time.monotonic()
    output = subprocess.run(["sh"], input=script, stdout=subprocess.PIPE, text=True, check=True).stdout
    assert (probe.read(output).state, time.monotonic() - started < 6) == ("hung", True)
