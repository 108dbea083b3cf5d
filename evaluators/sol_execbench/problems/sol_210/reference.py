import torch


def run(hidden_states: torch.Tensor, residual: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    total = hidden_states.float() + residual.float()
    scale = (total.square().mean(-1, keepdim=True) + 1e-6).rsqrt()
    return (total * scale * weight.float()).bfloat16()
