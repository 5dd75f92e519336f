"""The runtime's C API, through ctypes."""

import ctypes

import qopt.runtime  # noqa: F401 # It loads the library.


class Tensor(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("type", ctypes.c_int),
        ("rank", ctypes.c_size_t),
        ("shape", ctypes.c_void_p),
        ("data", ctypes.c_void_p),
    )


def open_runtime():
    runtime = ctypes.CDLL("libQoptRuntime.so")
    for name in ("ModelLoad", "ModelEntry", "ContextCreate", "GetWrittenInput"):
        getattr(runtime, "qopt" + name).restype = ctypes.c_void_p
    for name in ("Run", "WritesInput", "SelectEntry", "Reset"):
        getattr(runtime, "qopt" + name).restype = ctypes.c_bool
    runtime.qoptLastError.restype = ctypes.c_char_p
    return runtime
