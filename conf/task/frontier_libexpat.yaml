# libexpat in x86-64 assembly. See docs/frontier-swe.md.
prepare: sla_ray.evaluators.frontier.prepare:write_task
checkout: null # your clone of Proximal-Labs/frontier-swe
id: libexpat-to-x86asm
candidate_folder: /app/asm-port
compile: make
compile_first: true # the verifier expects a built library
formula: libexpat
sources_only: true
memory_gb: 8
timeout: 1800
