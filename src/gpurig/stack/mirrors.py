"""The `[mirrors]` table."""

from gpurig.stack.tables import Table, key
from gpurig.stack.values import (
    Address,
)


class Mirrors(Table):
    nvidia: Address | None = key(None, "NVIDIA's download site: the part before `/compute/`")
    bazel: Address | None = key(None, "Bazel's releases: the part before `/6.5.0/`")
    tensorflow: Address | None = key(None, "TensorFlow's git repository")
    conda_forge: Address | None = key(None, "The channel", alias="conda-forge")
    pypi: Address | None = key(None, "The package index, with its `/simple`")
    pytorch: Address | None = key(None, "PyTorch's wheel index: the part before `/cu126`")
    drivers: Address | None = key(
        None, "NVIDIA's driver site: the part before `/XFree86/`, `/mac/` and `/mac-update`"
    )
    container_toolkit: Address | None = key(
        None, "Its repository: the part before `/stable/`", alias="container-toolkit"
    )
    cuda_samples: Address | None = key(None, "The samples' git repository", alias="cuda-samples")
