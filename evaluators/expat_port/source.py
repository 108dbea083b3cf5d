"""Finds expat's source tree, or fetches Debian's source package into the user's cache. Run it to print the folder."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from sla_ray.errors import UserError
from sla_ray.evaluators.ports.preparing import run_tool
from sla_ray.judging.setup import cache_folder

VERSION, VARIABLE = "2.5.0", "SLA_EXPAT_SOURCE"
SHA256 = "ab00ee05c7067fd10a35c5d2a4922ebba746ddd50ff83b79c828da17bbdf1757"
REMEDY = f"Unpack expat {VERSION} and name its folder with task.source=FOLDER."


def find_source(given: Path | None = None) -> Path:
    """The folder that holds lib/ and tests/."""
    root = Path(given or os.environ.get(VARIABLE) or _fetch()).expanduser().resolve()
    for header in (*root.glob("lib/expat.h"), *root.glob("expat/lib/expat.h")):
        numbers = re.findall(rb"#define XML_M\w+_VERSION (\d+)", header.read_bytes())
        if (version := b".".join(numbers).decode()) != VERSION:
            raise UserError(f"{root} holds expat {version}. {REMEDY}")
        if (header.parents[1] / "tests/runtests.c").is_file():
            return header.parents[1]
    raise UserError(f"{root} is not a source tree of expat with its tests. {REMEDY}")


def cached_source() -> Path:
    return cache_folder(f"expat source {SHA256}", {}) / "expat"


def _fetch() -> Path:
    if (source := cached_source()).exists():
        return source
    if not shutil.which("apt-get"):
        raise UserError(f"Fetching expat's source needs apt-get. {REMEDY}")
    print(f"Fetching Debian's source package of expat {VERSION}, once.", file=sys.stderr, flush=True)
    with tempfile.TemporaryDirectory(dir=source.parent) as work:
        archive = _download(Path(work))
        run_tool("tar", "--no-same-owner", "--strip-components=1", "-xf", archive, cwd=Path(work))
        if not source.exists():
            Path(work, "expat").rename(source)
    return source


def _debian_mirror() -> str:
    """The one that this system uses."""
    listed = subprocess.run(["apt-get", "update", "--print-uris"], capture_output=True, text=True).stdout
    if not (mirror := re.search(r"'(\S+/debian)/dists/", listed)):
        raise UserError(f"Fetching expat's source needs a Debian system. {REMEDY}")
    return mirror[1]


def _download(work: Path) -> Path:
    """With package lists of its own, so that it needs no root and changes nothing on the system."""
    (work / "lists/partial").mkdir(parents=True)
    (work / "sources.list").write_text(f"deb-src {_debian_mirror()} bookworm main\n")
    places = {
        "Etc::SourceList": "sources.list",
        "Etc::SourceParts": "lists/partial",
        "State::Lists": "lists",
        "Cache": "",
    }
    apt = ["apt-get", "-qq", *(f"-oDir::{key}={work / name}" for key, name in places.items())]
    try:
        run_tool(*apt, "update", "--error-on=any")
        run_tool(*apt, "source", "--download-only", "expat", cwd=work)
    except UserError as error:
        raise UserError(f"{error}\n{REMEDY}") from None
    archive = work / f"expat_{VERSION}.orig.tar.gz"
    if not archive.exists() or hashlib.sha256(archive.read_bytes()).hexdigest() != SHA256:
        raise UserError(f"Debian's source package is not the expected expat {VERSION}. {REMEDY}")
    return archive


if __name__ == "__main__":
    print(find_source())
