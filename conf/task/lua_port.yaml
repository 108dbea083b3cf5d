# Unofficial: compile Lua 5.4 to native x86-64 code. See docs/ports.md.
prepare: sla_ray.evaluators.lua_port.prepare:write_task
oracle: false # true checks the suite: the seed wraps lua5.4, and the rules against that are off
