"""Random inputs, by SOL-ExecBench's rules: some names and descriptions stand for a particular distribution."""

import math
import re
from collections.abc import Callable, Sequence

import torch

ORDINARY_FLOATS = (torch.float64, torch.float32, torch.float16, torch.bfloat16)
FP4_MIDPOINTS = (0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5.0)
DECAY_RANGES = {"A": (-1.0, -0.001), "A_log": (-5.0, -1.0), "A_cumsum": (-0.1, 0.0), "g": (-5.0, 0.0)}
BINARY_MASKS = ("x_mask", "text_mask", "aspect_ratio_mask", "drop_mask", "attention_mask")
BINARY_HINTS = ("binary", "{0, 1}", "0 or 1", "1.0 for valid", "0.0 for masked")

Shaper = Callable[[torch.Tensor], torch.Tensor]


def random_tensor(name: str, description: str, shape: Sequence[int], dtype: torch.dtype, device: str) -> torch.Tensor:
    if dtype == torch.bool:
        return torch.randint(2, shape, dtype=dtype, device=device)
    if not dtype.is_floating_point:
        limits = torch.iinfo(dtype)
        return torch.randint(max(limits.min, -1024), min(limits.max + 1, 1024), shape, dtype=dtype, device=device)
    normal = torch.randn(shape, device=device)
    if dtype in ORDINARY_FLOATS:
        return _shaper(name, description.lower(), shape, dtype)(normal).to(dtype)
    return _pack_fp4(normal).view(dtype) if "float4" in str(dtype) else normal.clamp_(-2, 2).to(dtype)


def _shaper(name: str, description: str, shape: Sequence[int], dtype: torch.dtype) -> Shaper:
    """How to turn standard normal values into this input. The first rule that fits wins."""

    def named(pattern: str) -> bool:
        return re.fullmatch(pattern, name) is not None

    is_square = len(shape) >= 2 and shape[-1] == shape[-2]
    is_causal = named("(attention|causal)_mask") or ("attention mask" in description and "causal" in description)
    is_binary = name in BINARY_MASKS or (named(".*_mask") and any(hint in description for hint in BINARY_HINTS))
    is_softmax = named("(attn|attention|routing)_weights") or ("softmax" in description and "output" in description)
    is_matrix = len(shape) >= 2 and named(r"(weight|.*_(weights?|projs?|weight_matrix))\d*")
    rules: list[tuple[bool, Shaper]] = [
        (named(r".*norm\d*_weight"), torch.ones_like),
        (named(r".*norm\d*_bias"), torch.zeros_like),
        (is_square and is_causal, lambda x: x.to(dtype).fill_(torch.finfo(dtype).min).triu(1)),
        (is_binary, lambda x: x > 0),
        (named("cos|cos_cached|rope_cos"), lambda x: x.clamp(-math.pi, math.pi).cos()),
        (named("sin|sin_cached|rope_sin"), lambda x: x.clamp(-math.pi, math.pi).sin()),
        (named(r"(.*_)?(rstd|std|var)\d*|variance\d*|.*_variance"), lambda x: x.abs() + 0.1),
        (name == "A_cumsum", lambda x: x.uniform_(*DECAY_RANGES[name]).cumsum(-1)),
        (name in DECAY_RANGES, lambda x: x.uniform_(*DECAY_RANGES[name])),
        (is_softmax, lambda x: x.softmax(-1)),
        (is_matrix, lambda x: x / math.sqrt(shape[-1])),
    ]
    return next((shaper for fits, shaper in rules if fits and shape), lambda x: x)


def _pack_fp4(values: torch.Tensor) -> torch.Tensor:
    """Round to E2M1 and put two neighbours in each byte, the first in the low half."""
    codes = torch.bucketize(values.abs(), values.new_tensor(FP4_MIDPOINTS)) + 8 * (values < 0)
    return (codes[..., ::2] + 16 * codes[..., 1::2]).to(torch.uint8)
