"""Writes the task folder. The seed doubles as the original that agents compare with."""

import shutil
from importlib.resources import files
from pathlib import Path
from typing import Any

from sla_ray.importers.folders import check_options


def write_task(folder: Path, **options: Any) -> None:
    check_options(options)
    shutil.copytree(str(files("sla_ray.tasks") / "python_speedup"), folder, dirs_exist_ok=True)
    shutil.copyfile(folder / "seed/report.py", folder / "tools/original.py")
