"""The NVIDIA driver.

pyinfra INVENTORY deploys/driver.py --data stack=STACK
"""

from gpurig import deploys

deploys.driver()
