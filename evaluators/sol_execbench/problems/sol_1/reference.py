import torch

HEADS, KV_HEADS, HEAD_DIM = 80, 8, 128
DROPOUT = 0.1


def get_inputs(axes: dict[str, int], device: torch.device) -> dict[str, torch.Tensor | float]:
    batch, queries, keys = axes["batch_size"], axes["seq_len_q"], axes["seq_len_kv"]
    weights = torch.randn(batch, HEADS, queries, keys, device=device).softmax(-1).bfloat16()
    kept = torch.rand(weights.shape, device=device) > DROPOUT
    return {
        "grad_attn_output": torch.randn(batch, queries, HEADS, HEAD_DIM, device=device).bfloat16(),
        "attn_weights": weights,
        "attn_weights_dropped": weights * kept / (1 - DROPOUT),
        "value_states": torch.randn(batch, KV_HEADS, keys, HEAD_DIM, device=device).bfloat16(),
        "dropout_mask": kept,
        "attention_dropout": DROPOUT,
    }


def run(
    grad_attn_output: torch.Tensor,
    attn_weights: torch.Tensor,
    attn_weights_dropped: torch.Tensor,
    value_states: torch.Tensor,
    dropout_mask: torch.Tensor,
    attention_dropout: float,
) -> tuple[torch.Tensor, torch.Tensor]:
    grad_output = grad_attn_output.float().transpose(1, 2)
    values = value_states.float().repeat_interleave(HEADS // KV_HEADS, dim=1)
    weights = attn_weights.float()
    grad_weights = grad_output @ values.mT
    if attention_dropout > 0:
        grad_weights = grad_weights * dropout_mask / (1 - attention_dropout)
    grad_scores = weights * (grad_weights - (grad_weights * weights).sum(-1, keepdim=True))
    grad_values = (attn_weights_dropped.float().mT @ grad_output).unflatten(1, (KV_HEADS, -1)).sum(2)
    return grad_scores.bfloat16(), grad_values.bfloat16()
