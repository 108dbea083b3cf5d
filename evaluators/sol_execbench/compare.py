"""SOL-ExecBench's correctness rule, with an exact comparison of integers on top."""

import math

import torch

from sla_ray.tasks.sol_execbench.tools.sol_runner.arena import bits

from .formats import Tolerance

CHUNK = 1 << 26  # Elements compared at a time, to bound the float32 copies.


def mismatch(output: torch.Tensor, expected: torch.Tensor, tolerance: Tolerance, exact_integers: bool) -> str | None:
    """What is wrong with an output of the right shape and dtype, as the rest of a sentence about it."""
    is_packed = "float4" in str(expected.dtype)  # Torch cannot convert it to float32.
    if is_packed or (exact_integers and not expected.is_floating_point()):
        return _exact_mismatch(bits(output), bits(expected))
    if tolerance.allow_negative_inf:
        output, expected = output.float(), expected.float()
        counted = ~(output.isneginf() & expected.isneginf())
        output, expected = output[counted], expected[counted]
    return _inexact_mismatch(output, expected, tolerance) if expected.numel() else None


def identical(first: torch.Tensor, second: torch.Tensor) -> bool:
    return torch.equal(bits(first), bits(second))


def _inexact_mismatch(output: torch.Tensor, expected: torch.Tensor, tolerance: Tolerance) -> str | None:
    pairs = zip(output.flatten().split(CHUNK), expected.flatten().split(CHUNK), strict=True)
    chunks = torch.stack([_statistics(ours.float(), theirs.float(), tolerance) for ours, theirs in pairs])
    _, error, largest, largest_expected = chunks.amax(0).tolist()
    matched = 1 - chunks[:, 0].sum().item() / expected.numel()
    if not math.isfinite(largest_expected):
        return "cannot match, because the reference holds NaN or infinity"
    if not math.isfinite(largest):
        return "holds NaN or infinity"
    if largest == 0 < largest_expected:
        return "is all zeros"
    if matched < tolerance.required_matched_ratio:
        return (
            f"is within atol {tolerance.max_atol:g} + rtol {tolerance.max_rtol:g} in {matched:.2%} of its elements, "
            f"and needs {tolerance.required_matched_ratio:.2%}; the largest error is {error:.3g}"
        )
    if tolerance.max_error_cap is not None and error > tolerance.max_error_cap:
        return f"has an error of {error:.3g}, above the cap of {tolerance.max_error_cap:g}"
    return None


def _exact_mismatch(output: torch.Tensor, expected: torch.Tensor) -> str | None:
    if torch.equal(output, expected):
        return None
    wrong = (output != expected).flatten()
    first = int(wrong.byte().argmax())
    return (
        f"must match exactly, and differs in {int(wrong.sum())} of {wrong.numel()} elements; at flat index {first} it "
        f"holds {output.flatten()[first].item()} instead of {expected.flatten()[first].item()}"
    )


def _statistics(output: torch.Tensor, expected: torch.Tensor, tolerance: Tolerance) -> torch.Tensor:
    """The count of misses, the largest error, and the largest magnitude on each side. NaN carries through."""
    error, magnitude = (output - expected).abs_(), expected.abs()
    misses = torch.count_nonzero(error > tolerance.max_atol + tolerance.max_rtol * magnitude)
    return torch.stack([value.double() for value in (misses, error.max(), output.abs().max(), magnitude.max())])
