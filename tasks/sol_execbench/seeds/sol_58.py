import torch

EXPERTS = 256
KEY_TYPE = "int32"  # knob: "int64", "int32", "int16", "uint8"
MIN_SORT_LENGTH = 0  # knob: 0, 8192, 32768, 65536
OFFSETS = "histogram"  # knob: "histogram", "search"


def run(topk_idx: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    experts = topk_idx.flatten()
    count = len(experts)
    keys = experts.to(getattr(torch, KEY_TYPE))
    if count < MIN_SORT_LENGTH:  # torch.sort picks its algorithm by length. The padding sorts last.
        keys = torch.nn.functional.pad(keys, (0, MIN_SORT_LENGTH - count), value=EXPERTS - 1)
    sorted_keys, order = keys.sort(stable=True)
    if OFFSETS == "search":
        boundaries = torch.arange(EXPERTS + 1, dtype=torch.int32, device=experts.device)
        offsets = torch.searchsorted(sorted_keys[:count].int(), boundaries)
    else:
        offsets = torch.nn.functional.pad(torch.bincount(experts, minlength=EXPERTS).cumsum(0), (1, 0))
    return order[:count].int(), offsets.int()
