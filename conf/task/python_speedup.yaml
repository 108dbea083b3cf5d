# Speed up a log report written in plain Python. See docs/covertype-and-speedup.md.
prepare: sla_ray.evaluators.python_speedup.prepare:write_task
