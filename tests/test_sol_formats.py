"""Formats, datasets, the task folder and export. None of it needs torch to be imported."""

import ast
import importlib.util
import json
import math
import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sla_ray.errors import UserError
from sla_ray.evaluators.sol_execbench import prepare
from sla_ray.evaluators.sol_execbench.dataset import BUILT_IN, load_problem, locate
from sla_ray.evaluators.sol_execbench.export import export_solution
from sla_ray.evaluators.sol_execbench.formats import Workload, evaluate_expression
from sla_ray.evaluators.sol_execbench.settings import PLAN_FILE, Plan
from sla_ray.judging.loading import load_task
from sla_ray.tasks.sol_execbench.tools.sol_runner.solution import SolutionError, Source, read_solution
from tests.sol_fixtures.problems import JSON_VALUES, write_problem

needs_torch = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs torch")

AXES = {"a": 12, "b": 5}
EXPRESSIONS = st.recursive(
    st.sampled_from(["a", "b", "0", "3", "-a", "2**b"]),
    lambda inner: st.tuples(inner, st.sampled_from(["+", "-", "*", "/", "//", "%"]), inner).map(
        lambda parts: f"({' '.join(parts)})"
    ),
    max_leaves=6,
)


@given(EXPRESSIONS)
def test_expressions_agree_with_python(expression):
    try:
        expected = eval(expression, {}, AXES)
    except ZeroDivisionError:
        expected = math.nan
    if float(expected).is_integer():
        assert evaluate_expression(expression, AXES) == expected
    else:
        with pytest.raises(ValueError, match="cannot evaluate"):
            evaluate_expression(expression, AXES)


@given(st.text("ab019+-*/%(). e_,[\0"))
def test_any_text_is_an_integer_or_a_value_error(text):
    try:
        assert isinstance(evaluate_expression(text, AXES), int)
    except ValueError as error:
        assert "cannot evaluate" in str(error)


@pytest.mark.parametrize("expression", ["len('a')", "a.real", "c", "9**9**9**9", "a / b", "(-a)**0.5"])
def test_expressions_are_only_whole_arithmetic(expression):
    with pytest.raises(ValueError, match="cannot evaluate"):
        evaluate_expression(expression, AXES)


def test_the_misspelt_ratio_is_ignored_as_upstream_does():
    workload = Workload(uuid="u", axes={}, inputs={}, tolerance={"required_match_ratio": 0.98})
    assert workload.tolerance.required_matched_ratio == 0.99


def test_leaderboard_numbers_restart_in_each_subset():
    assert [locate(number) for number in (58, 95, 209, 210)] == [
        ("L1", "058_"),
        ("L2", "001_"),
        ("Quant", "033_"),
        ("FlashInfer-Bench", "001_"),
    ]


@pytest.fixture
def folders(tmp_path):
    for name in ("L1/001_first", "L2/001_second", "L2/002_third"):
        write_problem(tmp_path / "data" / name)
    return tmp_path / "data"


@pytest.fixture
def parquet(folders, tmp_path):
    """The same problems with the dataset's columns, where an absent string is empty."""
    (tmp_path / "parquet").mkdir()
    for subset in folders.iterdir():
        rows = []
        for folder in sorted(subset.iterdir()):
            row = json.loads((folder / "definition.json").read_text())
            row["workloads"] = list(map(json.loads, (folder / "workload.jsonl").read_text().splitlines()))
            row = {key: value if isinstance(value, str) else json.dumps(value) for key, value in row.items()}
            rows.append(row | {"custom_inputs_entrypoint": "", "description": math.nan})
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / f"parquet/{subset.name}.parquet")
    return tmp_path / "parquet"


@pytest.mark.parametrize("wanted", [95, "95", "001_second", "L2/001_second"])
def test_folders_and_parquet_give_the_same_problem(folders, parquet, wanted):
    problem = load_problem(wanted, str(folders))
    assert problem.definition.name == "001_second"
    assert list(problem.definition.inputs) == ["x", "weight", "scale"]
    assert load_problem(wanted, str(parquet)) == problem == load_problem(None, str(folders / "L2/001_second"))


def test_hugging_face_is_asked_for_one_subset(parquet, monkeypatch):
    hub, asked = pytest.importorskip("huggingface_hub"), []

    def download(repository, file, **options):
        asked.append((repository, file, options))
        return parquet / Path(file).name

    monkeypatch.setattr(hub, "hf_hub_download", download)
    assert load_problem(96, "hf@abc").definition.name == "002_third"
    assert asked == [("nvidia/SOL-ExecBench", "data/L2.parquet", {"repo_type": "dataset", "revision": "abc"})]


@pytest.mark.parametrize(
    ("wanted", "remedy"),
    [(None, "Name one"), (236, "from 1 to 235"), (7, "has no problem 7"), ("L2/002_thrd", "L2/002_third")],
)
def test_a_wrong_problem_gets_one_line(folders, wanted, remedy):
    with pytest.raises(UserError, match=remedy) as raised:
        load_problem(wanted, str(folders))
    assert "\n" not in str(raised.value)


@given(key=st.sampled_from(["name", "axes", "inputs", "outputs", "reference"]), value=JSON_VALUES)
def test_a_damaged_definition_loads_or_gets_one_line(tmp_path, key, value):
    write_problem(tmp_path, **{key: value})
    try:
        assert load_problem(None, str(tmp_path)).workloads
    except UserError as error:
        assert "\n" not in str(error)


def plan_of(folder, **options):
    prepare.write_task(folder / "task", **options)
    return Plan.model_validate_json((folder / "task" / PLAN_FILE).read_bytes())


@needs_torch
@pytest.mark.parametrize("problem", [1, 58, 210])
def test_a_gpu_gets_every_workload_and_a_cpu_those_that_fit(tmp_path, problem):
    on_gpu = plan_of(tmp_path / "gpu", problem=problem, gpu_arch="sm_100a")
    on_cpu = plan_of(tmp_path / "cpu", problem=problem, device="cpu")
    assert on_gpu.problem == load_problem(problem, None)
    assert on_gpu.published is None
    assert 3 <= len(on_cpu.problem.workloads) <= 4
    gpu_task, cpu_task = load_task(tmp_path / "gpu/task"), load_task(tmp_path / "cpu/task")
    assert (gpu_task.spec.gpus, cpu_task.spec.gpus) == (1, 0)
    assert gpu_task.spec.build.endswith("sm_100a")
    assert "**CPU**" in cpu_task.description
    assert "**CPU**" not in gpu_task.description
    assert gpu_task.is_editable("src/kernel.cu")
    assert not gpu_task.is_editable("build/benchmark_kernel.py")


@needs_torch
def test_published_anchors_need_all_of_a_datasets_workloads(tmp_path):
    copy = str(shutil.copytree(BUILT_IN / "sol_210", tmp_path / "copy"))
    assert plan_of(tmp_path / "all", dataset=copy, gpu_arch="sm_100a").published.baseline_us[0] == 3.28
    assert plan_of(tmp_path / "some", dataset=copy, gpu_arch="sm_100a", max_workloads=6).published is None


@needs_torch
@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ({"problem": 58, "device": "cuda"}, "No NVIDIA GPU.*task.device=cpu"),
        ({"problem": 59}, "task.dataset=hf"),
        ({"problem": 58, "devise": "cpu"}, "Did you mean 'device'"),
        ({"problem": 58, "dataset": "no/such/folder"}, "holds no definition.json"),
    ],
)
def test_unfit_options_get_a_remedy(tmp_path, monkeypatch, options, remedy):
    monkeypatch.setattr(prepare, "gpu_architecture", lambda: None)
    with pytest.raises(UserError, match=remedy):
        prepare.write_task(tmp_path, **options)


def test_missing_torch_gets_a_remedy(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(UserError, match="pip install torch"):
        prepare.write_task(tmp_path, problem=58)


@given(st.text("a./\0", max_size=8))
def test_an_accepted_source_path_stays_inside(path):
    try:
        source = Source(path=path, content="")
    except ValueError:
        return
    assert Path("/nowhere/root") in Path("/nowhere/root", source.path).resolve().parents


@given(st.fixed_dictionaries({}, optional={"spec": JSON_VALUES, "sources": JSON_VALUES}) | JSON_VALUES)
def test_a_damaged_manifest_is_a_solution_error(tmp_path, manifest):
    (tmp_path / "solution.json").write_text(json.dumps(manifest))
    with pytest.raises(SolutionError):
        read_solution(tmp_path)


@pytest.mark.parametrize(
    ("files", "language", "entry_point"),
    [
        ({"lib/kernels.py": "import triton\n"}, "triton", "solution.py::run"),
        ({"kernel.cu": "//", "main.cpp": "PYBIND11_MODULE", "kernel.h": "//"}, "cuda_cpp", "main.cpp::run"),
    ],
)
def test_export_reads_back_as_the_same_solution(tmp_path, files, language, entry_point):
    for name, text in {"solution.py": "def run(x): ...", **files}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    original = read_solution(tmp_path)
    (tmp_path / "solution.json").write_text(export_solution(tmp_path, "a_problem"))
    again = read_solution(tmp_path)
    assert (again.definition, again.spec, again.sources) == ("a_problem", original.spec, original.sources)
    assert (again.spec.languages, again.spec.entry_point) == ([language], entry_point)
    assert not again.spec.destination_passing_style


def test_the_export_command_names_the_official_problem(tmp_path):
    shutil.copy(prepare.PUBLIC / "seeds/sol_210.py", tmp_path / "solution.py")
    command = [sys.executable, "-m", "sla_ray.evaluators.sol_execbench", "export", tmp_path, "--problem", "210"]
    exported = json.loads(subprocess.check_output([*command, "--author", "me"]))
    assert (exported["definition"], exported["author"]) == ("001_fused_add_rmsnorm_h2048", "me")
    assert ast.parse(exported["sources"][0]["content"]).body[-1].name == "run"
