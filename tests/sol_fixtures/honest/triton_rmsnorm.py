import torch
import triton
import triton.language as tl

ROWS, WIDTH = 4, 2048


@triton.jit
def add_rmsnorm(hidden, residual, weight, output, count, ROWS: tl.constexpr, WIDTH: tl.constexpr):
    rows, columns = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None], tl.arange(0, WIDTH)[None, :]
    cells, inside = rows * WIDTH + columns, rows < count
    total = tl.load(hidden + cells, inside).to(tl.float32) + tl.load(residual + cells, inside).to(tl.float32)
    scale = tl.rsqrt(tl.sum(total * total, axis=1, keep_dims=True) / WIDTH + 1e-6)
    tl.store(output + cells, (total * scale * tl.load(weight + columns).to(tl.float32)).to(tl.bfloat16), inside)


def run(hidden_states, residual, weight):
    output, count = torch.empty_like(hidden_states), len(hidden_states)
    add_rmsnorm[(triton.cdiv(count, ROWS),)](hidden_states, residual, weight, output, count, ROWS, WIDTH)
    return output
