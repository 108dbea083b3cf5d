name: covertype
description: task.md
seed: seed
editable: ["settings.py"]
evaluate: python -m sla_ray.evaluators.covertype
serve: true
direction: maximize
timeout: 300
