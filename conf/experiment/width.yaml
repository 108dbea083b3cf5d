# Does a wider pool end anywhere else for the same tokens, and how much sooner?
runs: [task=vliw, agent=codex]
published:
  runs: [budget.tokens=1e9, "workers=1,3,7,15", "seed=0,1,2"]
smoke:
  runs: [budget.trials=3, "workers=1,3"]
