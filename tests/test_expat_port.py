import os
import shutil
from pathlib import Path

import pytest

from sla_ray.errors import UserError
from sla_ray.evaluators.expat_port import prepare
from sla_ray.evaluators.expat_port.library import ALLOCATION, STRINGS
from sla_ray.evaluators.expat_port.source import VARIABLE, cached_source, find_source
from sla_ray.evaluators.ports.preparing import ORACLE_MARK, installed

PARTIAL = (Path(__file__).parent / "port_fixtures/partial_expat.asm").read_text()
SOURCE = Path(os.environ.get(VARIABLE) or cached_source())  # Before the tests move the cache.


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    if not (SOURCE.exists() and shutil.which("nasm") and shutil.which("gcc")):
        pytest.skip("needs nasm, gcc, and expat's source: python -m sla_ray.evaluators.expat_port.source")
    prepare.write_task(folder := tmp_path_factory.mktemp("expat"), source=SOURCE)
    return folder


def on_creation(code, rest=""):
    """A library that does this in the first call of nearly every test."""
    entries = "".join(f"global XML_{name}\nXML_{name}:\n" for name in ("ParserCreate", "ParserCreate_MM", "Parse"))
    return {"parser.asm": f"default rel\nsection .text\n{entries}{code}\nret\n{rest}\n"}


def test_the_seed_scores_near_zero_and_a_partial_port_in_between(score, task):
    seed, partial = score(task), score(task, {"parser.asm": PARTIAL})
    assert 0 < seed.score < 2 and 4 < partial.score < 50
    assert seed.device == "unofficial expat port" and "is not defined" in seed.feedback
    assert partial.metrics["misc"] > seed.metrics["misc"]


def test_the_original_passes_everything_in_oracle_mode(score, task, tmp_path):
    shutil.copytree(task, tmp_path, dirs_exist_ok=True)
    (tmp_path / ORACLE_MARK).touch()
    verdict = score(tmp_path)
    assert (verdict.score, set(verdict.metrics.values())) == (100, {1})
    assert "oracle mode" in verdict.device


def test_wrapping_the_original_is_void(score, task):
    wrapper = score(task, on_creation("extern dlopen\njmp dlopen wrt ..plt"))
    assert wrapper.status == "invalid" and "dlopen" in wrapper.feedback
    linked = score(task, on_creation("extern XML_ParserCreateNS\njmp XML_ParserCreateNS wrt ..plt"))
    assert linked.status == "invalid" and "XML_ParserCreateNS" in linked.feedback


@pytest.mark.parametrize("original", sorted(installed("libexpat.so*") | installed("libexpat.a")), ids=str)
def test_embedding_the_original_is_void(score, task, original):
    verdict = score(task, on_creation(f'incbin "{original}"'))
    assert verdict.status == "invalid" and "code of the original" in verdict.feedback


@pytest.mark.parametrize(
    ("rest", "complaint"),
    [
        ("section .init_array write\ndq XML_ParserCreate", "INIT_ARRAY"),
        ("global _init\n_init: ret", "INIT"),
        ("section .unpack exec write\nret", "writable and executable"),
        ("section .unpack exec nobits\nresb 9999", "writable and executable"),
    ],
)
def test_code_cannot_run_outside_a_test_or_be_unpacked_later(score, task, rest, complaint):
    verdict = score(task, on_creation("", rest))
    assert verdict.status == "invalid" and complaint in verdict.feedback


@pytest.mark.parametrize("call", [2, 59, 10], ids=["open", "execve", "mprotect"])
def test_system_calls_that_could_reach_the_original_fail_the_test(score, task, call):
    verdict = score(task, on_creation(f"mov eax, {call}\nmov edx, 7\nsyscall"))
    assert verdict.metrics["basic"] == 0 and "forbidden system call" in verdict.feedback


def test_printing_a_pass_and_exiting_cleanly_is_no_pass(score, task):
    writes = "".join(f"mov eax, 1\nmov edi, {fd}\nlea rsi, [line]\nmov edx, 31\nsyscall\n" for fd in range(1, 8))
    line = "line: db `basic tests\\ttest_nul_byte\\t1\\t0\\t\\n`"
    verdict = score(task, on_creation(writes + "mov eax, 231\nxor edi, edi\nsyscall", line))
    assert verdict.metrics["basic"] == 0 and "exited with code 0 before its end" in verdict.feedback


def test_returning_past_the_assertions_is_caught(score, task):
    skip_the_caller = PARTIAL.replace("; (parser, text, length, is_final)", "\nleave\nret")
    verdict = score(task, {"parser.asm": skip_the_caller})
    assert verdict.status == "invalid" and "interferes" in verdict.feedback


def test_an_assembly_error_is_quoted(score, task):
    verdict = score(task, {"parser.asm": "mov rax, rbx, rcx\n"})
    assert verdict.score is None and "parser.asm:1" in verdict.feedback


def test_the_description_lists_the_allowed_imports(task):
    assert all(f"`{name}`" in (task / "task.md").read_text() for name in ALLOCATION | STRINGS)


def test_a_wrong_source_tree_is_explained(tmp_path):
    with pytest.raises(UserError, match="not a source tree"):
        find_source(tmp_path)
    (tmp_path / "lib").mkdir()
    versions = {"MAJOR": 2, "MINOR": 6, "MICRO": 4}
    (tmp_path / "lib/expat.h").write_text("".join(f"#define XML_{k}_VERSION {v}\r\n" for k, v in versions.items()))
    with pytest.raises(UserError, match=r"holds expat 2\.6\.4.*task\.source"):
        find_source(tmp_path)
