"""The shell profile.

pyinfra INVENTORY deploys/profile.py --data stack=STACK
"""

from gpurig import deploys

deploys.profile()
