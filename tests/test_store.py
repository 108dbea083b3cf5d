"""The store, checkouts and sandboxes on a disk that fills up."""

import errno
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from sla_ray.judging.loading import load_task
from sla_ray.judging.site import Site
from sla_ray.sandbox.host import open_sandbox
from sla_ray.sandbox.policy import Policy
from sla_ray.state import room
from sla_ray.state.checkout import Checkout
from sla_ray.state.files import File, read_folder
from sla_ray.state.store import Store
from tests.support import toy_task

FILES = {f"{folder}/{name}": File(os.urandom(9000)) for folder in ("a", "b/c") for name in "xy"}


def shortages(disk):
    """Too few blocks, then too few inodes, each with a little more room every time."""
    (filler := disk / "filler").mkdir()
    for size, steps in ((4096, 12), (0, 5)):
        for spare in range(steps):
            with pytest.raises(OSError):
                for count in range(10**4):
                    with (filler / str(count * (not size))).open("ab", buffering=0) as file:
                        file.write(bytes(size))
            if size:
                os.truncate(filler / "0", (filler / "0").stat().st_size - spare * size)
            for file in [] if size else list(filler.iterdir())[:spare]:
                file.unlink()
            yield lambda: [file.unlink() for file in filler.iterdir()]


def fails_for_room(action, *arguments, **options):
    with pytest.raises(OSError) as failure:
        action(*arguments, **options)
    assert failure.value.errno == errno.ENOSPC


def store_waits_and_stays_whole(disk):
    store, room.PAUSE_SECONDS, room.MOST_PAUSES = Store(disk / "store"), 0, 1
    for make_room in shortages(disk):
        files = {path: File(os.urandom(9000)) for path in FILES}
        fails_for_room(store.put, files)
        assert not list(disk.glob("store/objects/tmp*"))
        room.time.sleep = lambda _: make_room()  # noqa: B023
        name = store.put(files)
        room.time.sleep = lambda _: None
        assert Store(disk / "store").files(name) == files


def checkout_recovers(disk):
    (folder := disk / "work").mkdir()
    checkout = Checkout(folder)
    for count, make_room in enumerate(shortages(disk)):
        change = checkout.switch if count % 2 else checkout.reset
        fails_for_room(change, {}, FILES)
        make_room()
        change(FILES)
        assert read_folder(folder, lambda path: False, 10**6) == FILES
        change({})
        assert not list(folder.iterdir())


def sandbox_leaves_nothing(disk):
    tempfile.tempdir = str(disk)
    with open_sandbox() as sandbox:
        site, policy = Site(load_task(toy_task(disk / "task"), {}), sandbox), Policy(Path("/"))
        for make_room in shortages(disk):
            before, fds = set(sandbox.folder.iterdir()), len(list(Path("/proc/self/fd").iterdir()))
            fails_for_room(sandbox.start, "true", policy, home=dict.fromkeys("abcd", "x" * 20_000))
            fails_for_room(site.workspace(FILES).__enter__)
            assert set(sandbox.folder.iterdir()) <= before and len(list(Path("/proc/self/fd").iterdir())) == fds
            make_room()
        with sandbox.start("true", policy) as process:
            assert process.communicate().ok


def test_a_full_disk_is_reported_as_such_and_leaves_no_damage(tmp_path):
    alone = ["unshare", "-rm" if os.geteuid() else "-m", "sh", "-ec"]
    mount = 'mount -t tmpfs -o size=2m,nr_inodes=500 small "$0"'
    if subprocess.run([*alone, mount, tmp_path], capture_output=True).returncode:
        pytest.skip("It needs a mount namespace of its own.")
    command = [*alone, f'{mount}; exec "$@"', tmp_path, sys.executable, "-m", __name__, tmp_path]
    subprocess.run(command, cwd=Path(__file__).parents[1], check=True, timeout=120)


if __name__ == "__main__":
    for scenario in (checkout_recovers, sandbox_leaves_nothing, store_waits_and_stays_whole):
        with tempfile.TemporaryDirectory(dir=sys.argv[1]) as name:
            Path(name).chmod(0o755)
            scenario(Path(name))
