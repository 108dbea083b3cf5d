description: task.md
seed: seed
tools: tools
editable: ["*.py"]
evaluate: python -m sla_ray.evaluators.vliw
serve: true
direction: minimize
timeout: 120
cache: true
