"""What `run` may return."""

from collections.abc import Mapping
from typing import Any

import torch


class Refusal(Exception):
    """The candidate broke a rule. `status` becomes its verdict."""

    def __init__(self, status: str, reason: str) -> None:
        super().__init__(reason)
        self.status = status


def as_tensors(returned: Any, dtypes: Mapping[str, torch.dtype], device: str) -> list[torch.Tensor]:
    """One plain tensor for each named output, from a tensor, a number, a sequence in order or a dict by name."""
    if isinstance(returned, dict):
        returned = [returned[name] for name in dtypes if name in returned]
    values = list(returned) if isinstance(returned, tuple | list) else [returned]
    if len(values) != len(dtypes):
        raise Refusal("invalid", f"run() must return {', '.join(dtypes)}; it returned {len(values)} of them.")
    return [_as_tensor(value, name, dtype, device) for value, (name, dtype) in zip(values, dtypes.items(), strict=True)]


def _as_tensor(value: Any, name: str, dtype: torch.dtype, device: str) -> torch.Tensor:
    if type(value) is torch.Tensor:
        return value
    if isinstance(value, torch.Tensor):
        raise Refusal("rejected", f"{name} is a {type(value).__name__}. A tensor subclass could defer its work.")
    if isinstance(value, int | float):
        return torch.tensor(value, dtype=dtype, device=device)
    raise Refusal("invalid", f"{name} is a {type(value).__name__}, not a tensor.")
