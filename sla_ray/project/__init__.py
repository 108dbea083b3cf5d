"""Your own repository as a task: from `init` to a branch."""
