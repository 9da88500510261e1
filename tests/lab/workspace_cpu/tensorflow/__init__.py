import ctypes
import os

import numpy  # noqa: F401 - as in TensorFlow, it is loaded first, and with it the system's libstdc++

_describe = ctypes.PyDLL(os.path.join(os.path.dirname(__file__), "_extension.so")).describe  # noqa: PTH118, PTH120
_describe.restype = ctypes.py_object
compiler, glibc = _describe().split()
