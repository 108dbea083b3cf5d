"""Memory that the evaluator and the runner both map: inputs go in through it, and outputs come back."""

import fcntl
import mmap
import os
from collections.abc import Sequence
from typing import NamedTuple, Self

import torch

from . import cuda_memory

INTEGERS_BY_SIZE = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


class Slot(NamedTuple):
    """Where one tensor lies in the arena."""

    dtype: str
    shape: Sequence[int]
    stride: Sequence[int]
    offset: int
    size: int


class Arena:
    def __init__(self, fd: int, size: int, device: str) -> None:
        self.fd, self.size, self.device = fd, size, device
        synchronize(device)  # Creates the CUDA context.
        if device == "cuda":
            memory = torch.as_tensor(cuda_memory.attach(fd, size), device=device)
        else:
            memory = torch.frombuffer(mmap.mmap(fd, size), dtype=torch.uint8)
        self._storage = memory.untyped_storage()

    @classmethod
    def create(cls, size: int, device: str) -> Self:
        synchronize(device)
        fd, size = cuda_memory.allocate(size) if device == "cuda" else (_fixed_size_file(size), size)
        return cls(fd, size, device)

    def view(self, slot: Slot, shift: int) -> torch.Tensor:
        """A tensor with a storage of its own, so that it looks like any freshly allocated one."""
        start = slot.offset + shift
        tensor = torch.empty(0, dtype=getattr(torch, slot.dtype), device=self.device)
        return tensor.set_(self._storage[start : start + slot.size], 0, slot.shape, slot.stride)


def bits(tensor: torch.Tensor) -> torch.Tensor:
    """The same memory as integers, which can be copied and compared exactly whatever the dtype."""
    return tensor.view(INTEGERS_BY_SIZE[tensor.element_size()])


def synchronize(device: str) -> None:
    if device == "cuda":
        torch.cuda.synchronize()


def _fixed_size_file(size: int) -> int:
    """Sealed, because a candidate that shrank it would crash the evaluator."""
    fd = os.memfd_create("arena", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
    os.ftruncate(fd, size)
    fcntl.fcntl(fd, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW | fcntl.F_SEAL_SEAL)
    return fd
