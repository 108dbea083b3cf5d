# Each group's file sets only what is particular to it. The defaults are in sla_ray/settings.py.
defaults:
  - agent: tuner
  - search: sla
  - _self_
