"""The whole stack.

pyinfra INVENTORY deploys/everything.py --data stack=STACK
"""

from gpurig import deploys

deploys.everything()
