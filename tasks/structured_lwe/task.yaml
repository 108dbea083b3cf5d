name: structured_lwe
description: task.md
seed: seed
tools: tools
editable: [solution.json, "*.py", "*.c", "*.cpp", "*.h", "*.sh", "*.md", Makefile]
evaluate: python -m sla_ray.evaluators.structured_lwe
serve: true
direction: maximize
timeout: 120
