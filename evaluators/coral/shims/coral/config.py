from types import SimpleNamespace

GraderConfig = SimpleNamespace  # The `grader` section of task.yaml.
