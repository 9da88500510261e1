"""The Python environments, with their source builds.

pyinfra INVENTORY deploys/environments.py --data stack=STACK
"""

from gpurig import deploys

deploys.environments()
