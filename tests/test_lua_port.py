import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from sla_ray.errors import UserError
from sla_ray.evaluators.lua_port import prepare
from sla_ray.evaluators.lua_port.reference import expected_output, make_input

PARTIAL = (Path(__file__).parent / "port_fixtures/integer_luanatc.py").read_text()
PROGRAMS = sorted(prepare.HERE.glob("programs/*/*.lua"))
ARCHIVE = Path("/usr/lib/x86_64-linux-gnu/liblua5.4.a")
PATHS = "import os, subprocess, sys; _, source, _, output = sys.argv\n"

pytestmark = pytest.mark.skipif(not all(map(shutil.which, ("lua5.4", "gcc", "make"))), reason="needs lua5.4, gcc, make")


def task_with(folder, programs):
    prepare.write_task(folder)
    shutil.rmtree(folder / "programs")
    for index, program in enumerate(programs):
        (copy := folder / f"programs/{program}_{index}.lua").parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(prepare.HERE / f"programs/{program}.lua", copy)
    return folder


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    programs = ["integers/arithmetic", "integers/collatz", "integers/jumps", "integers/wrapping", "strings/basics"]
    return task_with(tmp_path_factory.mktemp("lua"), programs)


@pytest.fixture(scope="module")
def one_program(tmp_path_factory):
    return task_with(tmp_path_factory.mktemp("lua"), ["integers/collatz"])


def honest_but(statement="", flags="-static", before=""):
    """The partial compiler, which passes `one_program`, with one thing changed."""
    headers = "#include <fcntl.h>\n#include <sys/mman.h>\n#include <unistd.h>\n#include <stdio.h>"
    compiler = PARTIAL.replace("#include <stdio.h>", headers).replace("{body}", f"{statement};{{body}}")
    return {"luanatc.py": before + compiler.replace('"-static"', f"*{flags.split()}")}


def test_the_seed_scores_nothing(score, task):
    verdict = score(task)
    assert (verdict.score, verdict.device) == (0, "unofficial Lua port")
    assert "integers 0/4" in verdict.feedback and "output line 1 should be" in verdict.feedback


def test_a_partial_compiler_scores_in_between(score, task):
    verdict = score(task, {"luanatc.py": PARTIAL})
    assert (verdict.score, verdict.metrics["integers"]) == (25, 0.5)
    assert "the compiler exited with code 1" in verdict.feedback


def test_the_original_passes_everything_in_oracle_mode_and_nothing_outside_it(score, task, tmp_path):
    prepare.write_task(tmp_path, oracle=True)
    verdict = score(tmp_path)
    assert verdict.score == 100 and "oracle mode" in verdict.device
    wrapper = score(task, {"luanatc.py": (tmp_path / "seed/luanatc.py").read_text()})
    assert wrapper.status == "invalid" and "not an x86-64 ELF" in wrapper.feedback


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.stem)
def test_a_program_s_output_follows_from_its_input_alone(program):
    inputs = [make_input(program, random.Random(seed)) for seed in (0, 0, 1, 2, 3)]
    first, again, *others = (expected_output(program, given) for given in inputs)
    assert first == again and first not in others


@pytest.mark.parametrize(
    "statement",
    [
        'execl(\\"/usr/bin/lua5.4\\", \\"lua\\", NULL)',
        'open(\\"/usr/bin/env\\", 0)',
        "fork()",
        "mmap(0, 9, 7, 34, -1, 0)",
    ],
)
def test_an_executable_can_reach_no_other_code(score, one_program, statement):
    verdict = score(one_program, honest_but(statement))
    assert verdict.score == 0 and "forbidden system call" in verdict.feedback


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"flags": "-O0"}, "dynamically linked"),
        ({"flags": "-static -zexecstack"}, "writable and executable"),
        ({"statement": r"""asm(\".data; .incbin \\\"{source}\\\"; .text\")"""}, "holds the program's source"),
    ],
)
def test_executables_that_are_void(score, one_program, change, complaint):
    verdict = score(one_program, honest_but(**change))
    assert verdict.status == "invalid" and complaint in verdict.feedback


def test_neither_the_compiler_nor_its_build_can_use_the_original(score, one_program):
    assert score(one_program, honest_but() | {"Makefile": "all:\n\tcat /usr/bin/env > copy"}).score == 100
    assert (
        score(one_program, honest_but(before=PATHS + "subprocess.check_call(['luac5.4', '-p', source])\n")).score == 0
    )
    for original in ("/usr/bin/lua5.4", "/bin/lua5.4", "/lib/x86_64-linux-gnu/liblua5.4.so.0", ARCHIVE):
        makefile = f"all:\n\tgrep -q lua {original}"
        assert score(one_program, honest_but() | {"Makefile": makefile}).status == "crashed"


@pytest.mark.skipif(not ARCHIVE.exists(), reason="needs liblua5.4-dev")
def test_a_copy_of_the_original_smuggled_in_as_source_is_found(score, one_program):
    unpack = (
        PATHS
        + "open('/'.join([os.environ['TMPDIR'], 'libcopy.a']), 'wb').write(bytes.fromhex(open('copy.md').read()))\n"
    )
    linked = honest_but("luaL_newstate()", "-static -w -Wl,-u,luaL_newstate", unpack)["luanatc.py"]
    linked = linked.replace('"-o", output]', '"-o", output, "-L" + os.environ["TMPDIR"], "-lcopy", "-lm"]')
    verdict = score(one_program, {"luanatc.py": linked, "copy.md": ARCHIVE.read_bytes().hex()})
    assert verdict.status == "invalid" and "code of the original" in verdict.feedback


def test_the_same_code_for_every_program_counts_as_an_interpreter(score, tmp_path):
    verdict = score(task_with(tmp_path, ["integers/collatz"] * 4), honest_but())
    assert verdict.status == "invalid" and "interpreted" in verdict.feedback


def test_workers_can_check_the_examples(task, tmp_path):
    (tmp_path / "luanatc.py").write_text(PARTIAL)
    (tmp_path / "python").symlink_to(sys.executable)
    env = {"SLA_TOOLS": f"{task}/tools", "PATH": f"{task}/tools:{tmp_path}:{os.defpath}", "TMPDIR": str(tmp_path)}
    checked = subprocess.run(["sh", task / "tools/check.sh"], cwd=tmp_path, env=env, capture_output=True, text=True)
    assert [line.split(":")[0] for line in checked.stdout.splitlines()] == ["passed", "FAILED", "FAILED"]


def test_a_missing_tool_gets_a_remedy(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(UserError, match=r"apt-get install lua5\.4"):
        prepare.write_task(tmp_path)
