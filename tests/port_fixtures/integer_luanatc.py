"""A partial Lua compiler: integer locals, loops, branches and print, one statement a line, by way of C."""

import re
import subprocess
import sys
from pathlib import Path

PRELUDE = """
#include <stdio.h>
static long read_number(void) { long n = 0; scanf("%ld", &n); return n; }
static void print_all(long *values, int count) {
  for (int i = 0; i < count; i++) printf("%ld%c", values[i], i + 1 < count ? '\\t' : '\\n');
}
#define print(...) print_all((long[]){__VA_ARGS__}, sizeof (long[]){__VA_ARGS__} / sizeof (long))
"""
STATEMENTS = {
    r"(--.*)?": "",
    r"local (\w+ = .+)": r"long \1;",
    r"(\w+ = .+|print\(.+\))": r"\1;",
    r"for (\w+) = (\w+), (\w+) do": r"for (long \1 = \2; \1 <= \3; \1++) {",
    r"(if|while) (.+) (?:then|do)": r"\1 (\2) {",
    r"else": "} else {",
    r"end": "}",
}


def to_c(line):
    line = line.strip().replace('io.read("n")', "read_number()").replace("//", "/").replace("~=", "!=")
    for pattern, template in STATEMENTS.items():
        if match := re.fullmatch(pattern, line):
            return match.expand(template)
    sys.exit(f"cannot compile: {line}")


_, source, _, output = sys.argv
body = "\n".join(map(to_c, Path(source).read_text().splitlines()))
program = f"{PRELUDE}int main(void) {{\n{body}\n}}"
sys.exit(subprocess.run(["gcc", "-static", "-xc", "-", "-o", output], input=program, text=True).returncode)
