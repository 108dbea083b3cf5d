description: task.md
seed: seed
tools: tools
editable: ["*.py"]
evaluate: python -m sla_ray.evaluators.circle_packing
serve: true
direction: maximize
timeout: 60
