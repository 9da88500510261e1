"""The wheels that environments build from source: TensorFlow, PyTorch and torchvision.

pyinfra INVENTORY deploys/tensorflow.py --data stack=STACK
"""

from gpurig import deploys

deploys.tensorflow()
