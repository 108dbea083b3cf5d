"""The warden: a small single-threaded fork server that turns launch requests into confined process trees.

    warden ── supervisor (PID 1 of the namespaces, or a subreaper) ── the command, under Landlock and seccomp

It imports little, because every page it holds is copied for each launch.
"""
