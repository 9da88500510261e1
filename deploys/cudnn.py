"""cuDNN, into toolkits that are already there.

pyinfra INVENTORY deploys/cudnn.py --data stack=STACK
"""

from gpurig import deploys

deploys.cudnn()
