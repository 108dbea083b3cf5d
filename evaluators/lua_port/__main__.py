"""Compiles and runs each program in the candidate's sandbox. Only bytes come back; they are compared here."""

import functools
import itertools
import random
import secrets
from pathlib import Path

import numpy as np

from sla_ray.evaluation import Candidate, Completed, Invalid, Result, serve
from sla_ray.evaluators.lua_port.reference import expected_output, make_input
from sla_ray.evaluators.ports.binaries import FINGERPRINTS, Hashes, check_own_code, machine_code
from sla_ray.evaluators.ports.preparing import ORACLE_MARK, label
from sla_ray.evaluators.ports.running import Outcome, explain_exit, sealed, summarise

COMPILE = """
cat > "$TMPDIR/program.lua" &&
python luanatc.py "$TMPDIR/program.lua" -o "$TMPDIR/program" >&2 &&
cat "$TMPDIR/program"
"""
COMPILE_SECONDS, RUN_SECONDS, INPUTS = 20, 5, 3
ENOUGH_TO_COMPARE = 4  # Passing programs, for their equal code sizes to be no accident.


def evaluate(fingerprints: Hashes, candidate: Candidate) -> Result:
    outcomes, code_sizes = [], []
    for program in sorted(Path("programs").glob("*/*.lua")):
        compiled = _compile(candidate, program, fingerprints)
        failure = _try(candidate, program, compiled.stdout) if compiled.ok else f"the compiler {_ending(compiled)}"
        outcomes.append(Outcome(program.parent.name, program.stem, failure))
        if failure is None:
            code_sizes.append(len(machine_code(compiled.stdout).rstrip(b"\0")))
    if len(code_sizes) >= ENOUGH_TO_COMPARE and len(set(code_sizes)) == 1 and not ORACLE_MARK.exists():
        raise Invalid("Every program that passes has the same amount of machine code, so they are being interpreted.")
    return summarise(outcomes, {outcome.group: 1 for outcome in outcomes}, label("Lua port"))


def _compile(candidate: Candidate, program: Path, fingerprints: Hashes) -> Completed:
    comment = secrets.token_hex().encode()
    with candidate.start(COMPILE) as process:
        compiled = process.communicate(program.read_bytes() + b"-- " + comment + b"\n", timeout=COMPILE_SECONDS)
    if compiled.ok and not ORACLE_MARK.exists():
        check_own_code(compiled.stdout, name := f"The executable for {program.stem}", fingerprints)
        if comment in compiled.stdout:
            raise Invalid(f"{name} holds the program's source. Compile it to machine code.")
    return compiled


def _try(candidate: Candidate, program: Path, executable: bytes) -> str | None:
    """How the executable fails, if it does."""
    command = ["/proc/self/fd/3"] if ORACLE_MARK.exists() else ["confined", "/proc/self/fd/3"]
    with sealed(executable) as fd:
        for _ in range(INPUTS):
            given = make_input(program, random.SystemRandom())
            with candidate.start(command, fds=[fd]) as process:
                ran = process.communicate(given, timeout=RUN_SECONDS)
            if not ran.ok:
                return f"the executable {_ending(ran)}"
            if ran.stdout != (expected := expected_output(program, given)):
                return _first_difference(expected, ran.stdout)
    return None


def _ending(completed: Completed) -> str:
    if completed.ending != "exited":
        return completed._replace(stdout=b"", stderr=b"").explain()
    said = completed.stderr.strip()[-300:].decode(errors="replace")
    return explain_exit(completed.code) + (f": {said}" if said else "")


def _first_difference(expected: bytes, printed: bytes) -> str:
    pairs = itertools.zip_longest(expected.splitlines(keepends=True), printed.splitlines(keepends=True), fillvalue=b"")
    number, (right, wrong) = next((number, pair) for number, pair in enumerate(pairs, 1) if pair[0] != pair[1])
    return f"output line {number} should be {right!r:.150}, not {wrong!r:.150}"


if __name__ == "__main__":
    serve(functools.partial(evaluate, np.load(FINGERPRINTS)))
