"""GPU memory behind a file descriptor.

A descriptor can be passed into another sandbox, whereas torch's own CUDA IPC needs a shared /dev/shm.
"""

import ctypes
import functools
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from types import SimpleNamespace
from typing import Any

PINNED = POSIX_FILE_DESCRIPTOR = ON_DEVICE = RECOMMENDED_GRANULARITY = 1
READ_WRITE = 3
NO_FLAGS = c_uint64(0)


class AllocationProperties(ctypes.Structure):
    """CUmemAllocationProp."""

    _fields_ = (
        ("type", c_int),
        ("handle_types", c_int),
        ("location_type", c_int),
        ("device", c_int),
        ("win32_metadata", c_void_p),
        ("flags", c_uint64),
    )


class Access(ctypes.Structure):
    """CUmemAccessDesc."""

    _fields_ = (("location_type", c_int), ("device", c_int), ("flags", c_int))


def allocate(size: int) -> tuple[int, int]:
    """Returns a descriptor for memory on device 0, and its size after rounding up. Needs a current context."""
    properties = AllocationProperties(PINNED, POSIX_FILE_DESCRIPTOR, ON_DEVICE, 0)
    granularity, handle, fd = c_size_t(), c_uint64(), c_int()
    _call("cuMemGetAllocationGranularity", byref(granularity), byref(properties), RECOMMENDED_GRANULARITY)
    size += -size % granularity.value
    _call("cuMemCreate", byref(handle), c_size_t(size), byref(properties), NO_FLAGS)
    _call("cuMemExportToShareableHandle", byref(fd), handle, POSIX_FILE_DESCRIPTOR, NO_FLAGS)
    return fd.value, size


def attach(fd: int, size: int) -> SimpleNamespace:
    """Maps the memory until this process ends. `torch.as_tensor` reads the result as bytes."""
    handle, address = c_uint64(), c_uint64()
    _call("cuMemImportFromShareableHandle", byref(handle), c_void_p(fd), POSIX_FILE_DESCRIPTOR)
    _call("cuMemAddressReserve", byref(address), c_size_t(size), c_size_t(0), c_uint64(0), NO_FLAGS)
    _call("cuMemMap", address, c_size_t(size), c_size_t(0), handle, NO_FLAGS)
    _call("cuMemSetAccess", address, c_size_t(size), byref(Access(ON_DEVICE, 0, READ_WRITE)), c_size_t(1))
    interface = {"shape": (size,), "typestr": "|u1", "data": (address.value, False), "version": 2}
    return SimpleNamespace(__cuda_array_interface__=interface)


@functools.cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1", mode=ctypes.RTLD_GLOBAL)  # Global, for compiled candidates that call it.


def _call(function: str, *arguments: Any) -> None:
    if code := getattr(_driver(), function)(*arguments):
        name = c_char_p()
        _driver().cuGetErrorName(code, byref(name))
        raise RuntimeError(f"{function} failed: {(name.value or b'error %d' % code).decode()}")
