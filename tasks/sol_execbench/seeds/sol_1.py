import torch

KV_HEADS, GROUP = 8, 10
KV_HEADS_PER_STEP = 8  # knob: 1, 2, 4, 8
FOLD_GROUPS = False  # knob: False, True
IN_PLACE = False  # knob: False, True


def run(
    grad_attn_output: torch.Tensor,
    attn_weights: torch.Tensor,
    attn_weights_dropped: torch.Tensor,
    value_states: torch.Tensor,
    dropout_mask: torch.Tensor,
    attention_dropout: float,
) -> tuple[torch.Tensor, torch.Tensor]:
    grad_scores, grad_values = torch.empty_like(attn_weights), torch.empty_like(value_states)
    for first in range(0, KV_HEADS, KV_HEADS_PER_STEP):
        kv_heads = slice(first, first + KV_HEADS_PER_STEP)
        heads = slice(kv_heads.start * GROUP, kv_heads.stop * GROUP)
        grad_output = grouped(grad_attn_output.transpose(1, 2)[:, heads])
        weights = attn_weights[:, heads].float()
        grad_weights = (grad_output @ value_states[:, kv_heads, None].float().mT).view_as(weights)
        if attention_dropout > 0:
            grad_weights = grad_weights * dropout_mask[:, heads] / (1 - attention_dropout)
        inner = (grad_weights * weights).sum(-1, keepdim=True)
        grad_scores[:, heads] = grad_weights.sub_(inner).mul_(weights) if IN_PLACE else (grad_weights - inner) * weights
        grad_values[:, kv_heads] = (grouped(attn_weights_dropped[:, heads]).mT @ grad_output).sum(2)
    return grad_scores, grad_values


def grouped(per_head: torch.Tensor) -> torch.Tensor:
    """[batch, heads, rows, columns] as float32 [batch, kv heads, group, rows, columns], or one tall matrix a group."""
    batch, heads, _, columns = per_head.shape
    return per_head.float().reshape(batch, heads // GROUP, 1 if FOLD_GROUPS else GROUP, -1, columns)
