name: expat_port
description: task.md
seed: seed
tools: tools
editable: ["*.asm", "*.inc", "*.md"]
build: sh "$SLA_TOOLS/build.sh"
evaluate: python -m sla_ray.evaluators.expat_port
serve: true
direction: maximize
timeout: 300
