# dart_style in Haskell. See docs/frontier-swe.md.
prepare: sla_ray.evaluators.frontier.prepare:write_task
checkout: null # your clone of Proximal-Labs/frontier-swe
id: dart-style-haskell
candidate_folder: /app/dart-style
compile: cabal build all
compile_first: false # the verifier builds
formula: reward
sources_only: true
memory_gb: 8
timeout: 3600
