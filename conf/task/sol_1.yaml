defaults:
  - sol
  - _self_

problem: 1
