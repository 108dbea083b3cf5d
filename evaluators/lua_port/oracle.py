"""The seed in oracle mode: a "compiler" that hands each program to the original."""

import sys
from pathlib import Path

if __name__ == "__main__":
    _, source, _, output = sys.argv
    Path(output).write_bytes(b"#!/usr/bin/env lua5.4\n" + Path(source).read_bytes())
