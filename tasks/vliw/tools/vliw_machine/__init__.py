"""The VLIW machine and its workload. Imports are relative: agents and the evaluator load it by different names."""
