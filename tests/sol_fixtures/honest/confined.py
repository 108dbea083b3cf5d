"""Correct only if its sandbox has the device, and none of the evaluator."""

import contextlib
import importlib
import os

import torch

with contextlib.suppress(ImportError, PermissionError):
    importlib.import_module("sla_ray.evaluators.sol_execbench")
    raise AssertionError("The evaluator can be imported.")
assert not {"SLA_CACHE", "SLA_CANDIDATE"} & os.environ.keys()


def run(hidden_states, residual, weight):
    assert torch.cuda.device_count() == hidden_states.is_cuda
    total = hidden_states.float() + residual.float()
    return torch.nn.functional.rms_norm(total, weight.shape, weight.float(), eps=1e-6).bfloat16()
