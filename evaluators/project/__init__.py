"""Scores a repository by its own tests and benchmark. `init` writes tasks that use it."""
