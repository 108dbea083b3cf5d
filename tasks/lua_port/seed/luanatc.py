"""python luanatc.py program.lua -o program. So far every program compiles to one that exits at once."""

import argparse
import subprocess
import tempfile
from pathlib import Path

EXIT = """
    .intel_syntax noprefix
    .globl _start
_start:
    mov eax, 60
    xor edi, edi
    syscall
"""


def to_assembly(source: bytes) -> str:
    return EXIT


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("source", type=Path)
    parser.add_argument("-o", dest="output", required=True)
    options = parser.parse_args()
    with tempfile.NamedTemporaryFile(suffix=".o") as assembled:
        subprocess.run(
            ["as", "-o", assembled.name], input=to_assembly(options.source.read_bytes()).encode(), check=True
        )
        subprocess.run(["ld", "-z", "noexecstack", "-o", options.output, assembled.name], check=True)


if __name__ == "__main__":
    main()
