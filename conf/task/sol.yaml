# Any SOL-ExecBench problem: +task=sol task.problem=95 task.dataset=hf. See docs/sol-execbench.md.
prepare: sla_ray.evaluators.sol_execbench.prepare:write_task
problem: null # a leaderboard number, or a name
dataset: null # null for the built-in problems; else a folder, a Parquet file, hf or hf@REVISION
blobs: null # the folder of safetensors files that some workloads read
device: auto # cuda, cpu
gpu_arch: null # such as sm_100a, when the GPUs are on other hosts
timer: auto # cupti, events
anchors: auto # local
exact_integers: true
max_workloads: null # all on a GPU, 4 on a CPU
time_limit: 300 # seconds for one candidate's workloads
