"""Removes whatever an untrusted process left: unreadable folders, and ones nested too deep for `shutil`."""

import errno
import os

MAX_DEPTH = 32
BY_FORCE = 'rm -rf -- "$0" 2>/dev/null || { chmod -R u+rwX -- "$0"; rm -rf -- "$0"; } 2>/dev/null'


def remove(folder: str) -> None:
    try:
        _remove(folder, None, MAX_DEPTH)
    except OSError:
        os.waitpid(os.posix_spawn("/bin/sh", ["sh", "-c", BY_FORCE, folder], {"PATH": os.defpath}), 0)


def _remove(name: str, parent: int | None, depth: int) -> None:
    """By descriptor, so that no link is followed. Files go last, so a folder keeps its marker while it holds others."""
    fd = os.open(name, os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
    try:
        files = []
        for child in os.listdir(fd):
            try:
                os.rmdir(child, dir_fd=fd)
            except NotADirectoryError:
                files.append(child)
            except OSError as error:
                if error.errno != errno.ENOTEMPTY or not depth:
                    raise
                _remove(child, fd, depth - 1)
        for child in files:
            os.unlink(child, dir_fd=fd)
    finally:
        os.close(fd)
    os.rmdir(name, dir_fd=parent)
