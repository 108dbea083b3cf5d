# How many tokens does bounded state save over reading the whole history again?
runs: [agent=api, agent.model=gpt-5.5, "search=react,full_history"]
published:
  runs: [task=python_speedup, budget.trials=40, budget.tokens=5e7, "seed=0,1,2"]
smoke:
  runs: [task=vliw, budget.trials=3]
