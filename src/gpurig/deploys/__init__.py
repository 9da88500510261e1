"""pyinfra deploys, one per component. Each takes a stack: a path, a built-in name or a `Stack`.

from gpurig import deploys

deploys.cuda("stack.toml")
"""

from gpurig.deploys import (
    bazel_install,
    cuda_samples,
    cuda_toolkits,
    cudnn_overlay,
    envs,
    nvidia_driver,
    shells,
    source_builds,
    xcode,
)
from gpurig.deploys.component import component

driver = component("Driver", nvidia_driver.resources)
cuda = component(
    "CUDA", xcode.resources, cuda_toolkits.resources, cuda_toolkits.loader, cuda_samples.resources
)
cudnn = component("cuDNN", cudnn_overlay.resources, cuda_toolkits.loader)
bazel = component("Bazel", bazel_install.resources)
tensorflow = component("TensorFlow", source_builds.resources)
environments = component("Environments", source_builds.resources, envs.resources)
profile = component("Profile", shells.resources)
# The profile comes before the environments, so that a failed build leaves a usable CUDA machine.
PARTS = (
    nvidia_driver.resources,
    xcode.resources,
    cuda_toolkits.resources,
    cudnn_overlay.resources,
    cuda_toolkits.loader,
    bazel_install.resources,
    shells.resources,
    cuda_samples.resources,
    source_builds.resources,
    envs.resources,
)
everything = component("GPU stack", *PARTS)

__all__ = ["bazel", "cuda", "cudnn", "driver", "environments", "everything", "profile", "tensorflow"]
