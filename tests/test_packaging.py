"""The distributions that `.ci/package` built, and the two environments that it installed as an ordinary user."""

import ast
import json
import os
import re
import subprocess
import sys
import tarfile
import tempfile
import tomllib
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

import sla_ray

ROOT = Path(__file__).parents[1]
PACKAGES = ("sla_ray", "conf", "evaluators", "tasks")
# Imported only where the user has brought them: other tools' packages, and the CUPTI that matches their torch.
BROUGHT = {"coral", "openevolve", "skydiscover", "cupti"}


@pytest.fixture(scope="module")
def installed():
    if not (folder := os.environ.get("SLA_INSTALLED")):
        pytest.skip("It needs SLA_INSTALLED, a folder that .ci/package has filled.")
    return Path(folder)


@pytest.fixture(scope="module")
def tracked(installed):
    source = installed / "source"
    names = subprocess.check_output(["git", "ls-files", "-z"], cwd=source, text=True, **as_owner(source))
    return {name: (source / name).read_bytes() for name in names.split("\0") if name}


@pytest.fixture(scope="module")
def package(tracked):
    """The tracked files that an installation must have, under the names that they have there."""
    ours = {name: data for name, data in tracked.items() if name.split("/")[0] in PACKAGES}
    return {f"sla_ray/{name.removeprefix('sla_ray/')}": data for name, data in ours.items()}


@pytest.fixture
def home(installed):
    with tempfile.TemporaryDirectory(dir=installed) as folder:
        os.chown(folder, installed.stat().st_uid, installed.stat().st_gid)
        yield Path(folder)


def as_owner(folder):
    """Options for `subprocess`."""
    owner = folder.stat()
    assert owner.st_uid != 0
    identity = {"user": owner.st_uid, "group": owner.st_gid, "extra_groups": []} if os.geteuid() == 0 else {}
    return identity | {"env": {"PATH": "/usr/bin:/bin", "HOME": str(folder), "LANG": "C.UTF-8"}}


def run_installed(environment, *arguments, home):
    command = [environment / "bin/sla-ray", *arguments]
    result = subprocess.run(command, cwd=home, capture_output=True, text=True, timeout=400, **as_owner(home))
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_the_sdist_is_the_repository(installed, tracked):
    with tarfile.open(*installed.glob("dist/*.tar.gz")) as sdist:
        names = {member.name.partition("/")[2] for member in sdist if member.isfile()}
    generated = {name for name in names if name.startswith(("PKG-INFO", "setup.cfg", "sla_ray.egg-info/"))}
    assert names - generated == {name for name in tracked if not name.startswith(".git")}


def test_the_wheel_holds_the_packages_and_nothing_else(installed, package):
    with zipfile.ZipFile(*installed.glob("dist/*.whl")) as wheel:
        files = {name: wheel.read(name) for name in wheel.namelist() if ".dist-info/" not in name}
    assert files.keys() == package.keys() and files == package


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installation_is_whole_and_runs_the_main_job(installed, package, home, origin, pytestconfig):
    [site] = (installed / origin).glob("lib/*/site-packages")
    assert pytestconfig.is_offline and not [name for name in package if not (site / name).is_file()]
    job = ["+task=circle_packing", "budget.trials=2", "workers=1", "run_dir=run"]
    run_installed(installed / origin, *job, *["ray.dashboard=false"] * (origin == "git"), home=home)
    run = sla_ray.load(home / "run")
    assert list(run.trials.status) == ["valid", "valid"] and run.best.score > run.seed_score
    assert (home / "run/report.html").exists()


def test_an_installation_scores_the_vliw_seed(installed, home):
    assert json.loads(run_installed(installed / "wheel", "eval", "+task=vliw", home=home))["score"] == 112_394


def imported_by(file):
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


def names_of(requirements):
    return {re.sub("[_.]", "-", re.match(r"[\w.-]+", requirement)[0]).lower() for requirement in requirements}


def test_the_declared_dependencies_are_the_imported_ones():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    files = [file for package in PACKAGES for file in (ROOT / package).rglob("*.py")]
    task_modules = {part.removesuffix(".py") for file in ROOT.glob("tasks/**/*.py") for part in file.parts[-2:]}
    modules = {module for file in files for module in imported_by(file)}
    modules -= {"sla_ray", *sys.stdlib_module_names, *task_modules, *BROUGHT}
    providers = packages_distributions()
    imported = names_of(name for module in modules for name in providers.get(module, [module]))
    required, extras = names_of(project["dependencies"]), project["optional-dependencies"]
    assert required <= imported <= required | names_of(extras["torch"] + extras["covertype"])
