# XGBoost settings for UCI Covertype. See docs/covertype-and-speedup.md.
prepare: sla_ray.evaluators.covertype.prepare:write_task
data: uci # scikit-learn's download; or the path of your own copy; or generated, a small stand-in
rows: null # how many to use: 50,000 of the real data, 3,000 generated
