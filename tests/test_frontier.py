"""The FrontierSWE configs, on a checkout of our own with the same layout and shapes of reward."""

import json

import pytest

from sla_ray.cli.config import compose_config
from sla_ray.cli.resolve import resolve_task
from sla_ray.errors import UserError
from sla_ray.evaluation import Invalid
from sla_ray.evaluators.frontier.scoring import libexpat_score, pass_rates
from sla_ray.state.files import File
from tests.container_support import engine, harbor_task, run_eval, write_files  # noqa: F401

RESOURCES = "cpus = 4\nallow_internet = false\n[verifier]\ntimeout_sec = 86400.0"
MODULES = {"basic_tests": (10, 173, 3), "ns_tests": (31, 31, 2), "acc_tests": (0, 2, 0)}
EXPAT_REWARD = {
    "subscores": [{"subtask": "correctness", "score": 0.25}, {"subtask": "performance", "score": 2795.4}],
    "additional_data": {
        "modules": {name: dict(zip(("passed", "total", "weight"), row, strict=True)) for name, row in MODULES.items()}
    },
    "reward": 1397.8,
}


def checkout(tmp_path, name, needed, reward, log=""):
    """Its verifier gives `reward` if it finds the file that is `needed`."""
    zero = {"reward": 0, "subscores": [], "reason": "Nothing to test"}
    files = {"tests/found.json": json.dumps(reward, indent=2), "tests/zero.json": json.dumps(zero), "tests/log": log}
    verifier = f"""cp /tests/log /logs/verifier/tests.log
    cp /tests/$([ -f {needed} ] && echo found || echo zero).json /logs/verifier/reward.json"""
    harbor_task(tmp_path / "checkout/tasks" / name, verifier, RESOURCES, files)
    return f"task.checkout={tmp_path / 'checkout'}"


def candidate(tmp_path, files):
    return f"candidate={write_files(tmp_path / 'candidate', files)}"


def test_libexpat_is_built_first_and_scored_as_the_leaderboard_does(run_eval, tmp_path):  # noqa: F811
    names = [first + second for first in "abcde" for second in "abcde"]
    log = "".join(f"FAIL [chunksize={size} deferral=0]: test_{name}\n" for name in names for size in (0, 1))
    source = checkout(tmp_path, "libexpat-to-x86asm", "/app/asm-port/libexpat.so", EXPAT_REWARD, log)
    verdict = run_eval("+task=frontier_libexpat", source, candidate(tmp_path, {"Makefile": "touch libexpat.so"}))
    assert verdict["score"] == 0.125
    assert verdict["metrics"]["passed"] == {"basic_tests": "10/173", "ns_tests": "31/31"}
    assert "basic_tests 10/173" in verdict["feedback"] and 3 <= verdict["feedback"].count("FAIL [") <= 6


@pytest.mark.parametrize(
    ("port", "name", "folder", "reward"),
    [
        ("dart", "dart-style-haskell", "/app/dart-style", {"score": 0.0546, "subscores": []}),
        ("lua", "lua-native-compiler", "/app/lua-native-compiler", {"reward": 0.0546, "score": 9, "reason": None}),
    ],
)
def test_the_other_ports_score_their_reward(run_eval, tmp_path, port, name, folder, reward):  # noqa: F811
    source = checkout(tmp_path, name, f"{folder}/source", reward)
    assert run_eval(f"+task=frontier_{port}", source, candidate(tmp_path, {"source": ""}))["score"] == 0.0546


def test_git_says_why_it_scored_zero(run_eval, tmp_path):  # noqa: F811
    log = "not ok 3 - known # TODO known breakage\nnot ok 4 - init makes a repository\n"
    verdict = run_eval("+task=frontier_git", checkout(tmp_path, "git-to-zig", "/app/zig-port/build.zig", {}, log))
    assert verdict["score"] == 0 and "TODO" not in verdict["feedback"]
    assert all(words in verdict["feedback"] for words in ("Nothing to test", "expected a type", "init makes a"))


def test_a_port_keeps_sources_only_and_has_its_own_resources(engine, tmp_path):  # noqa: F811
    task, _ = resolve_task(compose_config(["+task=frontier_git", checkout(tmp_path, "git-to-zig", "", {})]))
    assert (task.spec.workdir, task.spec.cpus, task.spec.memory_gb) == ("/app/zig-port", 4, 16)
    assert all(map(task.is_clutter, ("zig-out/", ".zig-cache/", "src/main.o")))
    assert list(task.accept({}, {"src/main.zig": File(b"pub"), "probe": File(b"\x7fELF")})) == ["src/main.zig"]


def test_speed_counts_only_once_every_test_passes():
    scores = [libexpat_score(9, {"correctness": share, "performance": 0.8}) for share in (0.01, 0.998, 1)]
    assert scores == [0.005, 0.499, 0.9] and libexpat_score(0, {}) == 0
    with pytest.raises(Invalid, match="correctness"):
        libexpat_score(1397.8, {})


def test_groups_are_found_wherever_a_reward_counts_them():
    subscores = [{"subtask": "short", "passed": 9, "total": 10}, {"name": "tall", "passed": 1, "total": 10}, "odd"]
    assert list(pass_rates({"subscores": subscores}).items()) == [("tall", "1/10"), ("short", "9/10")]


def test_a_missing_checkout_is_explained(tmp_path):
    for arguments, complaint in [([], "task.checkout=FOLDER"), ([f"task.checkout={tmp_path}"], "git-to-zig/task.toml")]:
        with pytest.raises(UserError, match=complaint):
            resolve_task(compose_config(["+task=frontier_git", *arguments]))
