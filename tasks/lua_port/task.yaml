name: lua_port
description: task.md
seed: seed
tools: tools
editable: ["*.py", "*.c", "*.h", "*.s", "*.S", "*.lua", "*.md", Makefile]
build: make
build_when: [/Makefile]
evaluate: python -m sla_ray.evaluators.lua_port
serve: true
direction: maximize
timeout: 1500
