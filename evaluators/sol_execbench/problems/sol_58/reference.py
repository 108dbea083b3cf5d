import torch


def get_inputs(axes: dict[str, int], device: torch.device) -> dict[str, torch.Tensor]:
    shape = (axes["batch_size"], axes["seq_len"], axes["experts_per_token"])
    return {"topk_idx": torch.randint(axes["num_experts"], shape, dtype=torch.int32, device=device)}


def run(topk_idx: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    experts = topk_idx.flatten()
    counts = torch.bincount(experts, minlength=256)
    offsets = torch.nn.functional.pad(counts.cumsum(0), (1, 0))
    return experts.argsort(stable=True).int(), offsets.int()
