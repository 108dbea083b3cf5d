name: python_speedup
description: task.md
seed: seed
tools: tools
editable: ["report.py"]
evaluate: python -m sla_ray.evaluators.python_speedup
serve: true
noisy: true
direction: minimize
timeout: 30
