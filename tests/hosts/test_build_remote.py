"""Bazel's remote execution, on a real executor."""

import re

import pytest

from tests.lab.builds import AMPERE, LOG, Rig, imported
from tests.lab.remote_executor import start_remote_executor


@pytest.mark.slow
def test_the_kernels_are_compiled_on_a_buildbox_worker(lab, tmp_path):
    rig = Rig(lab, tmp_path)
    builder, worker = rig.start(AMPERE, None)
    address = start_remote_executor(rig.gpurig, worker)
    rig.stack(
        builds=f'remote_executor = "{address}"\nremote_instance = "main"\nremote_properties = {{ OSFamily = "linux" }}\njobs = 4'
    )
    rig.gpurig.apply("gpu1")
    assert rig.compilations() == [0, 1]
    assert re.search(r"processes: .*\d+ remote\b", builder.read(LOG))
    assert imported(builder) == "860 avx avx2 91002"
    rig.mirror.close()
