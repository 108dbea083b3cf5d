import torch

EPSILON = 1e-6
ROWS_PER_CHUNK = 16384  # knob: 8..16384 log
MEAN_SQUARE = "square"  # knob: "square", "norm"
IN_PLACE = False  # knob: False, True


def normalize(hidden_states: torch.Tensor, residual: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    total = hidden_states.float().add_(residual) if IN_PLACE else hidden_states.float() + residual.float()
    if MEAN_SQUARE == "norm":
        mean_square = torch.linalg.vector_norm(total, dim=-1, keepdim=True).square() / total.shape[-1]
    else:
        mean_square = total.square().mean(-1, keepdim=True)
    scale = (mean_square + EPSILON).rsqrt()
    return (total.mul_(scale).mul_(weight) if IN_PLACE else total * scale * weight).bfloat16()


def run(hidden_states: torch.Tensor, residual: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    weight = weight.float()
    chunks = zip(hidden_states.split(ROWS_PER_CHUNK), residual.split(ROWS_PER_CHUNK), strict=True)
    parts = [normalize(hidden_chunk, residual_chunk, weight) for hidden_chunk, residual_chunk in chunks]
    return parts[0] if len(parts) == 1 else torch.cat(parts)
