import functools
import json
import textwrap

import pytest

from sla_ray.cli.resolve import resolve_task
from sla_ray.errors import UserError
from sla_ray.evaluators.sol_execbench.dataset import load_problem
from sla_ray.evaluators.sol_execbench.prepare import _resolve_stored_inputs
from sla_ray.evaluators.sol_execbench.settings import Options
from sla_ray.importers.detection import importer_for
from tests.sol_fixtures.problems import write_problem
from tests.support import cli, toy_task

PROGRAM = "FIXED = 1\n# EVOLVE-BLOCK-START\ndef run(stage): return {'combined_score': 2}\n# EVOLVE-BLOCK-END\n"
EVALUATOR = """
import runpy
from openevolve.evaluation_result import EvaluationResult

def evaluate(path, stage=0):
    print('{"score": 99}')
    metrics = runpy.run_path(path)["run"](stage)
    return EvaluationResult(metrics, {"hint": f"stage {stage}", "plot": b"\\xff\\x00"})
"""
CASCADE = EVALUATOR + "".join(f"def evaluate_stage{n}(path): return evaluate(path, {n})\n" for n in (1, 2, 3))
CORAL_YAML = """
task: {name: Guess, description: Guess the number., tips: It is small.}
grader: {timeout: 20, direction: minimize, args: {program_file: guess.py}, private: [seed/answer.txt]}
agents: {count: 4}
workspace: {repo_path: ./examples/guess/seed}
"""
GRADER = """
from pathlib import Path
from coral.grader import TaskGrader
from coral.types import ScoreBundle

class Grader(TaskGrader):
    def evaluate(self) -> ScoreBundle:
        ended = self.run_program(self.args["program_file"])
        if ended.returncode:
            return self.fail(ended.stderr)
        answer = int(Path(self.private_dir, "answer.txt").read_text()) + int(self.read_eval("offset"))
        return self.score(abs(int(ended.stdout) - answer), "no error", metadata={"limit": self.timeout})
"""
OPENEVOLVE = {"initial_program.py": PROGRAM, "evaluator.py": EVALUATOR}
CORAL = {
    "task.yaml": CORAL_YAML,
    "seed/guess.py": "print(1)",
    "seed/answer.txt": "40",
    "eval/grader.py": GRADER,
    "eval/offset": "2",
}
HARBOR = {"task.toml": '[environment]\ndocker_image = "any"', "instruction.md": "Go.", "tests/test.sh": ""}


def write(folder, files):
    """As a Windows editor saves them."""
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        encoding = "utf-8-sig" if name.endswith((".py", ".yaml", ".sh")) else "utf-8"
        (folder / name).write_text(textwrap.dedent(text), encoding=encoding, newline="\r\n")
    return folder


def task_of(folder, files, **options):
    return resolve_task({"task_dir": str(write(folder, files)), "task": options})[0]


def returning(expression):
    return {"initial_program.py": PROGRAM.replace("{'combined_score': 2}", expression)}


@pytest.fixture(scope="module")
def imported(score, tmp_path_factory):
    """imported(files, **options): the function that scores edits to that task."""

    def imported(files, **options):
        source, folder = write(tmp_path_factory.mktemp("their task"), files), tmp_path_factory.mktemp("ours")
        importer_for(source)(folder, source, **options)
        return functools.partial(score, folder)

    return imported


@pytest.fixture(scope="module")
def plain(imported):
    return imported(OPENEVOLVE | {"config.yaml": "database: {feature_dimensions: [size]}\nprompt:"})


def test_a_seed_gets_the_evaluators_score_and_its_artifacts_as_feedback(tmp_path):
    output = cli("eval", f"task_dir={write(tmp_path / 'their task', OPENEVOLVE)}", cwd=tmp_path)
    verdict = json.loads(output.splitlines()[-1])
    assert verdict["score"] == 2
    assert verdict["feedback"] == "combined_score=2\nhint: stage 0\nplot: (2 bytes)"


@pytest.mark.parametrize(
    ("metrics", "status", "expected"),
    [
        ("{'a': 1, 'b': 3, 'size': 100, 'flag': True, 'note': 'x'}", "valid", 2),
        ("{'combined_score': 0, 'error': ''}", "valid", 0),
        ("{'combined_score': 0, 'error': 'overlap'}", "invalid", None),
        ("{'combined_score': 0, 'validity': 0.0}", "invalid", None),
        ("{'combined_score': 0, 'error': 'Timeout'}", "timeout", None),
        ("{'combined_score': float('nan')}", "invalid", None),
        ("1 / 0", "crashed", None),
        ("exit(0)", "crashed", None),
    ],
)
def test_metrics_become_a_score_or_a_typed_failure(plain, metrics, status, expected):
    verdict = plain(returning(metrics))
    assert (verdict.status, verdict.score) == (status, expected)


@pytest.mark.parametrize(
    "program",
    [
        PROGRAM.replace("FIXED = 1", "FIXED = 2"),
        PROGRAM + "FIXED = 2\n",
        PROGRAM + "# EVOLVE-BLOCK-START\nFIXED = 2\n# EVOLVE-BLOCK-END\n",
        PROGRAM.replace("# EVOLVE-BLOCK-END", "FIXED = 2"),
    ],
)
def test_an_edit_outside_the_blocks_is_rejected(plain, program):
    assert plain({"initial_program.py": program}).status == "rejected"


def test_a_cascade_goes_as_far_as_the_thresholds_allow(imported):
    config = "evaluator: {cascade_thresholds: [1, 5]}"
    score = imported(OPENEVOLVE | {"evaluator.py": CASCADE, "config.yaml": config})
    assert [score(returning(f"{{'combined_score': {step} * stage}}")).score for step in (0.5, 2, 3)] == [0.5, 4, 9]
    assert score(returning("{'combined_score': 1 / (2 - stage)}")).status == "crashed"


@pytest.mark.parametrize(
    ("config", "stages", "timeout"),
    [("", 3, 900), ("diff_based_generation: true", 2, 720), ("evaluator: {cascade_evaluation: no, timeout: 7}", 1, 7)],
)
def test_each_tool_has_its_own_defaults(tmp_path, config, stages, timeout):
    task = task_of(tmp_path, OPENEVOLVE | {"evaluator.py": CASCADE, "config.yaml": config})
    assert (len(json.loads(task.hidden["plan.json"].data)["stages"]), task.spec.timeout) == (stages, timeout)


def test_agents_get_the_message_and_the_program_only(tmp_path):
    extra = {"config.yaml": "prompt: {system_message: brief.txt}", "brief.txt": "Pack it.", "best_program.py": ""}
    task = task_of(tmp_path, OPENEVOLVE | extra)
    assert task.description.startswith("Pack it.")
    assert "EVOLVE-BLOCK-START" in task.description
    assert (list(task.seed), task.tools) == (["initial_program.py"], {})


def test_a_containers_script_runs_without_the_container(imported):
    report = """
        import json, runpy, sys
        from skydiscover.evaluation.evaluation_result import EvaluationResult
        print("starting")
        result = {"status": "success", "artifacts": {"mode": sys.argv[2], "data": open("/app/data").read()}}
        print(json.dumps(result | runpy.run_path(sys.argv[1])["run"](0), indent=2))
    """
    container = {"Dockerfile": "WORKDIR /app\n", "evaluate.sh": 'python /app/run.py "$@"\n', "run.py": report}
    files = {f"evaluator/{name}": text for name, text in (container | {"data": "found"}).items()}
    score = imported(files | {"initial_program.py": PROGRAM}, mode="test")
    assert score().feedback == "combined_score=2\nmode: test\ndata: found"
    assert score(returning("{'combined_score': 0, 'status': 'timeout'}")).status == "timeout"
    assert score(returning("1 / 0")).status == "crashed"


def test_an_evaluator_that_does_not_load_is_not_the_candidates_fault(imported):
    assert imported(OPENEVOLVE | {"evaluator.py": "open('absent')"})().status == "evaluator_failed"


def test_a_placeholder_seed_can_be_given_a_score(imported):
    score = imported(OPENEVOLVE | returning("1 / 0"), seed_score=0)
    assert [score().score, score(returning("2 / 0")).score, score({"initial_program.py": PROGRAM}).score] == [
        0,
        None,
        2,
    ]


def test_a_coral_grader_scores_with_its_private_files(imported):
    score = imported(CORAL)
    assert (score().score, score().metrics) == (41, {"limit": 20})
    assert score({"guess.py": "print(42)"}).score == 0
    failed = score({"guess.py": "import absent_package"})
    assert (failed.status, failed.score) == ("invalid", None)
    assert "no network" in failed.feedback


def test_coral_settings_carry_over_and_private_files_leave_the_seed(tmp_path):
    task = task_of(tmp_path, CORAL)
    assert (task.spec.direction, task.spec.timeout, list(task.seed)) == ("minimize", 20, ["guess.py"])
    assert task.description == "Guess the number.\n\n## Tips\n\nIt is small."


def test_a_packaged_coral_grader_needs_no_installing(imported):
    grader = """
        from coral.grader.task_grader import TaskGrader
        class Judge(TaskGrader):
            def evaluate(self):
                value = self.run_script_json(open(f"{self.codebase_path}/any.py", encoding="utf-8-sig").read())["value"]
                return value or self.score(0.0, feedback="No solution.cpp found")
    """
    config = (
        "task: {description: Go.}\ngrader: {entrypoint: 'mine.judge:Judge', setup: ['uv pip install -e ./pkg[ml]']}"
    )
    seed = """print("log"); print('{"value": 3}')"""
    score = imported({"task.yaml": config, "pkg/src/mine/judge.py": grader, "seed/any.py": seed})
    assert score().score == 3
    assert score({"any.py": seed.replace("3", "0")}).status == "invalid"


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        (OPENEVOLVE | {"evaluator.py": "import util", "util.py": "import absent_one"}, {}, "pip install absent_one"),
        (OPENEVOLVE | {"evaluator.py": "from openevolve.llm import x"}, {}, "does not stand in for"),
        (OPENEVOLVE | {"config.yaml": "evaluator: {timeout: soon}"}, {}, "evaluator.timeout"),
        (OPENEVOLVE, {"confg": "a.yaml"}, "Did you mean 'config'"),
        (OPENEVOLVE, {"config": "a.yaml"}, "not a file"),
        ({"initial_program.py": PROGRAM}, {}, "task.evaluator=FILE"),
        (CORAL | {"seed/guess.py": "import absent_two.part"}, {}, "pip install absent_two"),
        (CORAL | {"task.yaml": CORAL_YAML.replace("answer", "gone")}, {}, "grader.private"),
        (CORAL, {"timout": 3}, "Did you mean 'timeout'"),
    ],
)
def test_mistakes_are_named_before_anything_runs(tmp_path, files, options, message):
    with pytest.raises(UserError, match=message):
        task_of(tmp_path, files, **options)


@pytest.mark.parametrize(
    ("files", "link", "target"),
    [
        (OPENEVOLVE, "initial_program.py", "../home/key"),
        (OPENEVOLVE, "config.yaml", "../home/key"),
        (OPENEVOLVE, "data/all", "../../home"),
        (OPENEVOLVE | {".env": "KEY"}, "initial_program.py", ".env"),
        (CORAL, "seed/notes", "../../home/key"),
        (CORAL, "eval/notes", "../../home/key"),
        (CORAL | {".git/config": "KEY"}, "seed/notes", "../.git/config"),
        (HARBOR, "instruction.md", "../home/key"),
        (HARBOR, "tests/notes", "../../home/key"),
    ],
)
def test_a_link_to_the_users_files_is_refused(tmp_path, files, link, target):
    write(tmp_path, {"home/key": "KEY"})
    source = write(tmp_path / "task", files | {link: ""})
    (source / link).unlink()
    (source / link).symlink_to(target)
    with pytest.raises(UserError, match=f"{link} leads to .*(outside|may hold keys)"):
        task_of(source, {}, **({"candidate_folder": "/app"} if files is HARBOR else {}))


def test_settings_cannot_name_the_users_files_but_the_user_can(tmp_path):
    home = write(tmp_path / "home", {"key": "KEY"})
    for theirs, named in [("./examples/guess/seed", "../home"), ("seed/answer.txt", f"{home}/key")]:
        with pytest.raises(UserError, match="outside"):
            task_of(tmp_path / "coral", CORAL | {"task.yaml": CORAL_YAML.replace(theirs, named)})
    assert set(task_of(tmp_path / "coral", CORAL, repo_path=str(home)).seed) == {"key", "guess.py"}
    task = task_of(tmp_path / "other", OPENEVOLVE | {".env": "KEY", "config.yaml": "prompt: {system_message: .env}"})
    assert "KEY" not in task.description


def test_a_kernel_dataset_cannot_name_the_users_files(tmp_path):
    key = write(tmp_path, {"key": "-----BEGIN KEY-----"}) / "key"
    stored = {"type": "safetensors", "path": str(key), "tensor_key": "w"}
    problem = load_problem(None, str(write_problem(tmp_path, weight=stored)))
    with pytest.raises(UserError, match="not a safetensors file"):
        _resolve_stored_inputs(problem, Options())


def test_a_link_within_the_task_becomes_a_copy_unless_it_loops(tmp_path):
    source = write(tmp_path, CORAL | {"shared/table": "1"})
    (source / "seed/data").symlink_to("../shared")
    (source / "seed/broken").symlink_to("absent")
    assert {path: file.data for path, file in task_of(source, {}).seed.items()}["data/table"] == b"1"
    (source / "shared/back").symlink_to("../seed")
    with pytest.raises(UserError, match="a folder that holds it"):
        task_of(source, {})


@pytest.mark.parametrize(
    "text", ["task: task.md\ngrader: x", "task: {a: b}\ngrader: x\nSeed: s", "editable: *.py", "[]"]
)
def test_a_misspelt_task_of_ours_is_not_taken_for_another_tools(tmp_path, text):
    assert importer_for(write(toy_task(tmp_path), OPENEVOLVE | {"task.yaml": text})) is None
