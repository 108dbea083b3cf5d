# How often should the Advisor look?
runs: [task=vliw, agent=codex]
published:
  runs: [budget.tokens=1e9, "trials_per_epoch=1,3,9", "seed=0,1,2"]
smoke:
  runs: [budget.trials=2, workers=1, "trials_per_epoch=1,3"]
