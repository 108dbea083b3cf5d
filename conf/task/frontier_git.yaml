# Git in Zig. See docs/frontier-swe.md.
prepare: sla_ray.evaluators.frontier.prepare:write_task
checkout: null # your clone of Proximal-Labs/frontier-swe
id: git-to-zig
candidate_folder: /app/zig-port
compile: zig build
compile_first: false # the verifier builds
formula: reward
sources_only: true
memory_gb: 16
timeout: 14400
