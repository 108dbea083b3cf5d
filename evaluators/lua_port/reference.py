"""Inputs for the programs, and what the original prints for them."""

import random
import string
import subprocess
from pathlib import Path

LUA = "lua5.4"
NUMBERS, LINES, VOCABULARY = 16, 6, 12


def make_input(program: Path, rng: random.Random) -> bytes:
    """Integers for a program that reads numbers, and otherwise lines of words."""
    if 'io.read("n"' in program.read_text():
        return "".join(f"{rng.randint(1, 999)}\n" for _ in range(NUMBERS)).encode()
    words = ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(2, 8))) for _ in range(VOCABULARY)]
    words += [words[0].title(), str(rng.randint(1, 9999)), f"{words[1]}={rng.randint(1, 99)}", f"({words[2]})"]
    return "".join(" ".join(rng.choices(words, k=rng.randint(4, 9))) + "\n" for _ in range(LINES)).encode()


def expected_output(program: Path, given: bytes) -> bytes:
    return subprocess.run([LUA, "-E", program], input=given, stdout=subprocess.PIPE, check=True).stdout
