"""Bazel.

pyinfra INVENTORY deploys/bazel.py --data stack=STACK
"""

from gpurig import deploys

deploys.bazel()
