"""dxc.py LIBRARY FILE.hlsl…: fails if DXC, the compiler for Direct3D 12, refuses a file."""

import ctypes
import sys
import uuid
from ctypes import byref, c_int32, c_size_t, c_uint32, c_void_p, c_wchar_p
from pathlib import Path

# The identifiers and the order of the methods are those of dxcapi.h. On Linux, IUnknown has five methods.
COMPILER = uuid.UUID("73e22d93-e6ce-47f3-b5bf-f0664f39c1b0").bytes_le
IDXC_COMPILER_3 = uuid.UUID("228b4687-5a6a-4730-900c-9702b2203f54").bytes_le
IDXC_RESULT = uuid.UUID("58346cda-dde7-4497-9461-6f87af5e0659").bytes_le
COMPILE, GET_STATUS, GET_ERROR_BUFFER, GET_BUFFER_POINTER = 5, 5, 7, 5
ARGUMENTS = ["-E", "main", "-T", "cs_6_0", "-HV", "2018", "-no-warnings", "-Ges", "-Vd"]
UTF_8 = 65001


class Source(ctypes.Structure):
    _fields_ = [("text", ctypes.c_char_p), ("size", c_size_t), ("encoding", c_uint32)]


def call(instance, method, *arguments, returns=c_int32):
    methods = ctypes.cast(instance, ctypes.POINTER(ctypes.POINTER(c_void_p)))[0]
    return ctypes.CFUNCTYPE(returns)(methods[method])(instance, *arguments)


def complaint(compiler, text):
    result, status, errors = c_void_p(), c_int32(-1), c_void_p()
    arguments = (c_wchar_p * len(ARGUMENTS))(*ARGUMENTS)
    source = Source(text, len(text), UTF_8)
    call(compiler, COMPILE, byref(source), arguments, len(ARGUMENTS), None, IDXC_RESULT, byref(result))
    call(result, GET_STATUS, byref(status))
    if status.value == 0:
        return None
    call(result, GET_ERROR_BUFFER, byref(errors))
    return call(errors, GET_BUFFER_POINTER, returns=ctypes.c_char_p).decode(errors="replace")


def main(library, *paths):
    compiler = c_void_p()
    ctypes.CDLL(library).DxcCreateInstance(COMPILER, IDXC_COMPILER_3, byref(compiler))
    assert complaint(compiler, b"this is no program"), "the compiler must be able to refuse"
    refused = 0
    for path in paths:
        if message := complaint(compiler, Path(path).read_bytes()):
            print(f"{path}: {message[:600]}", file=sys.stderr)
            refused += 1
    print(f"DXC accepts {len(paths) - refused} of {len(paths)} variants.")
    return refused > 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
