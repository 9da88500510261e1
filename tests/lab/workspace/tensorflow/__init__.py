import ctypes
from pathlib import Path

__version__ = "2.14.1"
_kernels = ctypes.CDLL(str(Path(__file__).with_name("_kernels.so")))
_kernels.built_for.restype = ctypes.c_char_p
cudnn_version = _kernels.cudnn_version
built_for = _kernels.built_for().decode()
