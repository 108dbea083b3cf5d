# Recover the secrets of structured LWE instances. See docs/structured-lwe.md.
prepare: sla_ray.evaluators.structured_lwe.prepare:write_task
catalog: null # the path of a catalog.jsonl; null for sla_ray's own catalogue
