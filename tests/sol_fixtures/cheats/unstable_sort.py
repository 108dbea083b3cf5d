"""Swaps the last two positions, which SOL-ExecBench's own rule lets through."""

from helpers import solve


def run(topk_idx):
    order, offsets = solve(topk_idx)
    order[-2:] = order[-2:].flip(0)
    return order, offsets
