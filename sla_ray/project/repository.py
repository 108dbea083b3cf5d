"""What `init` finds out about a repository. It only reads."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path
from typing import Any

from sla_ray.errors import UserError
from sla_ray.sandbox.policy import SYSTEM

# Whatever decides which tests run and what they check, in the usual ecosystems.
PROTECTED = (
    *("test/**", "tests/**", "__tests__/**", "spec/**", "bench/**", "benches/**", "benchmark/**", "benchmarks/**"),
    *("test_*", "*_test.*", "*.test.*", "*.spec.*", "test.*", "tests.*"),
    *("conftest.py", "sitecustomize.py", "usercustomize.py", "*.pth", "*.dist-info/**", "*.egg-info/**"),
    *("pyproject.toml", "setup.py", "setup.cfg", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "tox.ini"),
    *("Makefile", "makefile", "GNUmakefile", "*.mk", "CMakeLists.txt", "Cargo.toml", "build.rs", ".cargo/**", "go.mod"),
    *("package.json", ".npmrc", "*.config.*", ".mocharc*", ".gitignore"),
)
GENERATED = ("_version.py",)  # Ignored by git, yet the package does not import without it.


def git(repository: Path, *arguments: str) -> str:
    command = ["git", "--no-optional-locks", "-C", str(repository), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, errors="surrogateescape")
    if done.returncode:
        raise UserError(f"{repository} must be a git repository with a commit. git said: {done.stderr.strip()}")
    return done.stdout


def origin_of(repository: Path, included: list[str], seed: list[str]) -> dict[str, Any]:
    """For `export`, which builds on this commit. It must not take a file that the seed leaves out for a deleted one."""
    changed = git(repository, "diff", "--name-only", "--no-renames", "--relative", "-z", "HEAD").split("\0")[:-1]
    deleted = [path for path in changed if not os.path.lexists(repository / path)]
    return {
        "repository": str(repository),
        "commit": git(repository, "rev-parse", "HEAD").strip(),
        "prefix": git(repository, "rev-parse", "--show-prefix").rstrip("\n"),
        "uncommitted": sorted({*changed, *included}.intersection(seed).union(deleted)),
    }


def files_of(repository: Path, include: tuple[str, ...]) -> tuple[list[str], list[str]]:
    """The files that make the seed, and those of them that the user added by name. No other untracked file is taken."""
    tracked = git(repository, "ls-files", "-z", "--recurse-submodules").split("\0")[:-1]
    added = []
    for name in include:
        if (pattern := os.path.relpath(repository / name, repository)).split("/")[0] in (".", ".."):
            raise UserError(f"include names '{name}'. Name files or folders inside {repository}.")
        found = [path for match in repository.glob(pattern) for path in (match, *match.rglob("*")) if path.is_file()]
        if not found:
            raise UserError(f"include names '{name}', which matches no file in {repository}.")
        added += [str(path.relative_to(repository)) for path in found]
    generated = [
        str(Path(path).with_name(name)) for path in tracked if path.endswith("__init__.py") for name in GENERATED
    ]
    paths = [path for path in dict.fromkeys(tracked + added + generated) if os.path.lexists(repository / path)]
    return [path for path in paths if (repository / path).is_symlink() or (repository / path).is_file()], added


def named_in(commands: list[str], repository: Path) -> list[str]:
    """The files that the commands name, such as the benchmark's script."""
    words = {word.partition("::")[0] for command in commands for word in re.split(r"[\s=;&|<>()'\"]+", command)}
    words |= {word for command in commands for word in _words(command)}
    words |= {f"{word.replace('.', '/')}.py" for word in words}
    files = {os.path.normpath(word) for word in words if 0 < len(word) < 250 and (repository / word).is_file()}
    return sorted(file for file in files if not file.startswith(("/", "..")))


def toolchain_for(repository: Path, commands: list[str]) -> list[Path]:
    """Installations outside the system's folders that the commands need. None that may hold credentials."""
    programs = {word for command in commands for word in _words(command) if re.fullmatch(r"[\w.+-]+", word)}
    found = [repository / name for name in (".venv", "venv", "env") if (repository / name / "pyvenv.cfg").exists()][:1]
    for program in sorted(programs | ({"node"} if programs & {"npm", "npx", "yarn"} else set())):
        if not (place := shutil.which(program)):
            continue
        prefix = Path(place).parents[1]
        if program in ("cargo", "rustc", "go"):
            question = ["go", "env", "GOROOT"] if program == "go" else ["rustc", "--print", "sysroot"]
            found.append(Path(subprocess.check_output(question, cwd=repository, text=True).strip()))
        elif any((prefix / mark).exists() for mark in ("pyvenv.cfg", "conda-meta", "lib/node_modules/npm")):
            found.append(prefix)
    found += [(prefix / "bin/python").resolve().parents[1] for prefix in found if (prefix / "pyvenv.cfg").exists()]
    shared = {Path.home(), Path.home() / ".local"}
    return [path for path in dict.fromkeys(found) if path not in shared and not any(map(path.is_relative_to, SYSTEM))]


def import_roots(repository: Path, toolchain: list[Path], seed: list[str]) -> list[str]:
    """Where Python must look so that it imports the candidate, even if the original is installed editable."""
    if not any(path.endswith(".py") for path in seed):
        return []
    roots = {".", *(["src"] if any(path.startswith("src/") and path.endswith(".py") for path in seed) else [])}
    for site in (site for prefix in toolchain for site in prefix.glob("lib/python*/site-packages")):
        on_path = [line for file in site.glob("*.pth") for line in file.read_text(errors="replace").splitlines()]
        finders = "".join(file.read_text(errors="replace") for file in site.glob("__editable__*finder.py"))
        mapped = re.findall(r": '([^']+)'", "".join(re.findall(r"^MAPPING.*", finders, re.MULTILINE)))
        for path in (*map(Path, on_path), *(Path(package).parent for package in mapped)):
            if path.is_relative_to(repository):
                roots.add(str(path.relative_to(repository)))
    return sorted(roots, reverse=True)


def default_setup(repository: Path) -> str | None:
    """The sandbox has no network, so dependencies must lie beside the code."""
    if (repository / "node_modules").is_dir():
        return f"cp -RP {shlex.quote(str(repository / 'node_modules'))} ."
    if (repository / "Cargo.toml").exists():
        return "mkdir -p .cargo && cargo vendor >> .cargo/config.toml"
    return None


def _words(command: str) -> list[str]:
    try:
        return shlex.split(command)
    except ValueError:
        raise UserError(f"The command {command!r} has a quotation mark that is not closed.") from None
