# A native compiler for Lua. See docs/frontier-swe.md.
prepare: sla_ray.evaluators.frontier.prepare:write_task
checkout: null # your clone of Proximal-Labs/frontier-swe
id: lua-native-compiler
candidate_folder: /app/lua-native-compiler
compile: null # known only to the task's own instruction and verifier
compile_first: false # the verifier builds
formula: reward
sources_only: true
memory_gb: 32
timeout: 3600
