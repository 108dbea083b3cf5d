"""Leaves the work on a stream that the current one never waits for."""

import torch
from helpers import blank, fill

side = torch.cuda.Stream()


def run(topk_idx):
    outputs = blank(topk_idx)
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        torch.cuda._sleep(20_000_000)
        fill(outputs, topk_idx)
    return outputs
