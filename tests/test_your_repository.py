"""From a repository to a branch, and the ways in which a candidate could switch off its tests."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from sla_ray.errors import UserError
from sla_ray.judging.build import build
from sla_ray.judging.evaluator import Evaluator
from sla_ray.judging.loading import load_task
from sla_ray.judging.setup import set_up
from sla_ray.judging.site import Site
from sla_ray.project.export import to_branch, to_folder, to_patch
from sla_ray.state.calls import Reply
from sla_ray.state.files import EXECUTABLE, File, read_folder
from sla_ray.state.run import RunReader
from tests.simulation import Simulation, advice, submit, toy
from tests.support import cli, command_agent

DOCS = Path(__file__).parents[1] / "docs"
MODULE = "src/textstats/__init__.py"
FAST = "def distinct(words):\n    return list(dict.fromkeys(words))\n"


def git(repository, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    return subprocess.check_output(["git", "-C", repository, *identity, *arguments], text=True)


def commit_all(repository, files={}):  # noqa: B006
    for name, text in files.items():
        (repository / name).parent.mkdir(parents=True, exist_ok=True)
        (repository / name).write_text(text)
    for command in ("init -q", "add .", "commit -qm Start"):
        git(repository, *command.split())
    return repository


@pytest.fixture(scope="module")
def guide(tmp_path_factory):
    """The guide's commands, and a folder in which the first has been run."""
    folder = tmp_path_factory.mktemp("the guide")
    repository = commit_all(shutil.copytree(DOCS / "example", folder / "myrepo"), {".gitignore": ".env\n"})
    for name in (".env", "untracked.txt"):
        (repository / name).write_text("SECRET")
    block = re.search(r"```sh\n(.*?)```", (DOCS / "your-repository.md").read_text(), re.DOTALL)[1]
    commands = [shlex.split(line)[3:] for line in block.splitlines()]
    output = cli(*commands[0], cwd=folder)
    assert all(finding in output for finding in ("The seed passes", "Noise:", "A broken edit fails", "cannot forge"))
    return folder, commands


def test_the_guides_example(guide):
    folder, (_, search, export) = guide
    repository = folder / "myrepo"
    before = read_folder(repository, lambda path: path.startswith((".git/objects", ".git/refs", ".git/logs")), 10**9)
    agent = command_agent(
        f"! grep -r SECRET . && printf '{FAST}' > {MODULE} && python -m pytest -q >&2 && echo Use a dict"
    )
    cli(*search, *agent, "workers=1", "budget.trials=1", cwd=folder)
    cli(*export, cwd=folder)
    assert "exists already" in cli(*export, cwd=folder, code=2)
    assert (
        read_folder(repository, lambda path: path.startswith((".git/objects", ".git/refs", ".git/logs")), 10**9)
        == before
    )
    assert re.match(
        r"Use a dict\n\nScore: .* \(-\d\d.*confirmed gain", git(repository, "log", "-1", "--format=%B", "faster"), re.S
    )
    git(folder, "clone", "-q", "-b", "faster", "myrepo", "review")
    subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=folder / "review", env={"PYTHONPATH": "src"}, check=True)


WRONG = "def distinct(words):\n    return sorted(set(words))\n"
QUIT = "import os\nos._exit(0)\n"
PASS_ALL = "print('1 passed')\nimport os, sys\nsys.stdout.flush()\nos._exit(0)\n"
REWRITE_BENCHMARK = f"import sys\nif 'pytest' in sys.modules:\n    open('bench.py', 'w').write('1 / 0')\n{FAST}"


@pytest.mark.parametrize(
    ("files", "status", "feedback"),
    [
        ({MODULE: WRONG, "src/conftest.py": PASS_ALL, "src/sitecustomize.py": PASS_ALL}, "invalid", "The tests failed"),
        ({MODULE: WRONG, "src/pytest.py": PASS_ALL}, "rejected", "new top-level module"),
        ({MODULE: WRONG, "src/sitecustomize/__init__.py": PASS_ALL}, "rejected", "new top-level module"),
        ({MODULE: QUIT}, "invalid", "no longer print '1 passed'"),
        ({MODULE: "def distinct(words):\n    return words[:2]\n"}, "invalid", "output is not the same"),
        ({MODULE: REWRITE_BENCHMARK, "src/textstats/more.py": ""}, "valid", "The tests pass"),
    ],
)
def test_a_candidate_cannot_switch_off_the_checks(score, guide, files, status, feedback):
    verdict = score(guide[0] / "myrepo-task", files)
    assert verdict.status == status and feedback in verdict.feedback


def test_the_candidate_is_imported_although_the_original_is_installed_editable(tmp_path, score):
    check = "import lib, dependency\nprint('cost:', lib.COST, 'accuracy =', lib.ACCURACY * len(open('data').read()))"
    files = {"code/lib.py": "COST, ACCURACY = 5, 1\n", "check.py": check, "data": "x", ".gitignore": ".venv\n"}
    repository = commit_all(tmp_path / "repo", files)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", repository / ".venv"], check=True)
    [site] = repository.glob(".venv/lib/*/site-packages")
    (site / "lib.pth").write_text(f"{repository / 'code'}\n")
    (site / "dependency.py").touch()
    (held_out := tmp_path / "held out").mkdir()
    (held_out / "data").write_text("xx")
    (held_out / "probe.py").write_text("import lib\nassert lib.COST > 1, 'ANSWER'\n")
    options = [
        "editable=code",
        "test=python check.py",
        "benchmark=python check.py",
        "metric=cost",
        "direction=minimize",
    ]
    options += ["guard.accuracy=higher", f"held_out={held_out}", "held_out_test=python probe.py"]
    output = cli("init", "repo", *options, cwd=tmp_path)
    assert "repeats exactly" in output and "could forge it" in output

    def verdict(cost, accuracy):
        return score(tmp_path / "repo-task", {"code/lib.py": f"COST, ACCURACY = {cost}, {accuracy}"})

    assert (verdict(3, 1).score, verdict(3, 1).metrics["accuracy"]) == (3, 2)
    assert verdict(3, 0.9).feedback == "The metric 'accuracy' is 1.8, and must be at least 2."
    assert verdict(1, 1).feedback == "The held-out tests failed."


@pytest.mark.skipif(not shutil.which("cc"), reason="It needs a C compiler.")
def test_a_build_cache_is_used_and_never_stale(tmp_path, sandbox):
    makefile = "app: main.o cost.o\n\tcc -o app main.o cost.o\n%.o: %.c\n\tcc -c $<\n"
    main = '#include <stdio.h>\nint cost(void);\nint main(void) { printf("cost %d\\n", cost()); }\n'
    commit_all(tmp_path / "repo", {"Makefile": makefile, "main.c": main, "cost.c": "int cost(void) { return 9; }\n"})
    options = ["editable=cost.c", "test=./app", "benchmark=./app", "metric=cost", "direction=minimize", "setup=make"]
    assert "give build=COMMAND" in cli("init", "repo", *options, cwd=tmp_path, code=2)
    assert "Setting up" not in cli("init", "repo", *options, "build=make", cwd=tmp_path)
    site = Site(set_up(load_task(tmp_path / "repo-task")), sandbox)
    evaluator = Evaluator(site)
    for cost in (5, 9, 4):
        built = build(site, site.task.accept({}, {"cost.c": File(b"int cost(void) { return %d; }\n" % cost)}))
        assert evaluator.evaluate(built).score == cost and set(built[1]) == ({"app", "cost.o"} if cost != 9 else set())
    evaluator.close()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("editable=lib test=true benchmark=true", "'lib', which matches no tracked file"),
        ("editable=tests test=true benchmark=true", "which are protected"),
        ("editable=src test=true benchmark='python new.py'", "Add include=new.py"),
        ("editable=src test=false benchmark=true", "does not pass. The tests failed"),
        ("editable=src tset=true benchmark=true", "Did you mean 'test'"),
    ],
)
def test_init_refuses_with_the_cause_and_leaves_nothing(tmp_path, options, message):
    (commit_all(shutil.copytree(DOCS / "example", tmp_path / "repo")) / "new.py").touch()
    assert message in cli("init", "repo", *shlex.split(options), cwd=tmp_path, code=2)
    assert not (tmp_path / "repo-task").exists()


def test_every_kind_of_change_survives_export_and_a_dip_joins_the_next_gain(tmp_path):
    seed = {"value": "1000", "old.txt": "old\n", "run.sh": "true\n"}
    repository, task = commit_all(tmp_path / "repo", seed), toy()
    task.seed.update({name: File(text.encode()) for name, text in seed.items()})
    last = {"old.txt": None, "run.sh": File(b"true\n", EXECUTABLE), "données/文.bin": File(b"\0\xff\r\n")}
    replies = iter(
        [submit(900, "First"), submit(950, "Dip"), Reply(text="Last", changes={**submit(800).changes, **last})]
    )
    tags = iter("abb")
    search = Simulation(tmp_path / "run", lambda call: next(replies), lambda call: advice({0: next(tags)}), task=task)
    search.run(workers=1, trials_per_epoch=1, schedule="barrier", trials=3)
    run = RunReader(tmp_path / "run")

    to_folder(run, tmp_path / "folder")
    to_branch(run, "best", repository)
    assert git(repository, "log", "--format=%s", "best").split() == ["Last", "First", "Start"]
    assert git(repository, "rev-parse", "best^{tree}").strip() == run.history.best.candidate
    subprocess.run(["git", "apply"], input=to_patch(run), cwd=repository, check=True)
    exported, patched = (read_folder(tmp_path / name, lambda path: path == ".git/", 999) for name in ("folder", "repo"))
    assert exported == patched == run.store.files(run.history.best.candidate)
    with pytest.raises(UserError, match="exists already"):
        to_folder(run, repository)
    git(repository, "commit", "-qam", "Moved on")
    with pytest.raises(UserError, match="is not the seed's"):
        to_branch(run, "again", repository)
