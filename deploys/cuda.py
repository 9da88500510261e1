"""The CUDA toolkits.

pyinfra INVENTORY deploys/cuda.py --data stack=STACK
"""

from gpurig import deploys

deploys.cuda()
