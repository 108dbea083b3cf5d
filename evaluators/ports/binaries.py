"""Inspects native code. Under `confine.h`, the code in a file that passes here is all the code that it can ever run."""

import struct
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sla_ray.evaluation import Invalid

LOAD, INTERPRETER, STACK = 1, 3, 0x6474E551
EXECUTABLE, WRITABLE = 1, 2
HEADER, PROGRAM_HEADER = struct.Struct("<6s12xH12xQ16xH"), struct.Struct("<IIQ16xQQ8x")
ELF64, X86_64 = b"\x7fELF\x02\x01", 62

FINGERPRINTS = Path("original.npy")
WINDOW = 48  # Bytes: longer than the idioms that unrelated programs share.
COPIED_WINDOWS = 200  # Unrelated programs of several megabytes match up to 40; all of liblua.a matches 1,300.

Hashes = NDArray[np.uint64]


class Segment(NamedTuple):
    kind: int
    flags: int
    offset: int
    size: int
    size_in_memory: int

    @property
    def allows_new_code(self) -> bool:
        """Linux makes the part of a segment that is beyond the file writable, whatever its flags say."""
        is_writable = self.flags & WRITABLE or self.kind == STACK or self.size_in_memory > self.size
        return bool(self.flags & EXECUTABLE and is_writable)


def segments(binary: bytes) -> list[Segment]:
    """Empty unless `binary` is an x86-64 ELF file."""
    try:
        magic, machine, table, count = HEADER.unpack_from(binary)
        offsets = range(table, table + count * PROGRAM_HEADER.size, PROGRAM_HEADER.size)
        found = [Segment(*PROGRAM_HEADER.unpack_from(binary, offset)) for offset in offsets]
    except (struct.error, OverflowError):
        return []
    return found if (magic, machine) == (ELF64, X86_64) else []


def machine_code(binary: bytes) -> bytes:
    parts = [part for part in segments(binary) if part.kind == LOAD and part.flags & EXECUTABLE]
    return b"".join(binary[part.offset : part.offset + part.size] for part in parts)


def save_fingerprints(folder: Path, originals: Iterable[Path]) -> None:
    """Of the window at every offset of the originals' code, so that a copy is found however it is aligned."""
    code = b"".join(machine_code(path.read_bytes()) for path in originals if path.is_file())
    hashes = [_window_hashes(code[shift:]) for shift in range(WINDOW)]
    np.save(folder / FINGERPRINTS, np.unique(np.concatenate(hashes)))


def check_own_code(binary: bytes, name: str, fingerprints: Hashes) -> None:
    """Raises `Invalid` unless `binary` holds none of the original, and cannot load or write more code."""
    if not (parts := segments(binary)):
        raise Invalid(f"{name} is not an x86-64 ELF file.")
    if any(part.kind == INTERPRETER for part in parts):
        raise Invalid(f"{name} is dynamically linked. It must stand alone: link it with -static.")
    if any(part.allows_new_code for part in parts):
        raise Invalid(f"{name} has a segment or stack that is both writable and executable.")
    hashes = np.unique(_window_hashes(binary))
    nearest = fingerprints[np.searchsorted(fingerprints, hashes) % len(fingerprints)]
    if np.count_nonzero(nearest == hashes) >= COPIED_WINDOWS:
        raise Invalid(f"{name} contains machine code of the original.")


def _window_hashes(data: bytes) -> Hashes:
    words = np.frombuffer(data[: len(data) // WINDOW * WINDOW], np.uint64).reshape(-1, WINDOW // 8)
    return words @ (np.uint64(0x9E3779B97F4A7C15) ** np.arange(1, WINDOW // 8 + 1, dtype=np.uint64))
