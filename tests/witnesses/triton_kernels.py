"""Compiles a product and attention with Triton, for sm_80 and with no GPU. Usage: triton_kernels.py FOLDER

Each kernel becomes NAME.ptx, and NAME.shared holds its bytes of shared memory.
"""

import pathlib
import sys

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def product(a, b, c, m, n, k):
    rows = tl.program_id(0) * 64 + tl.arange(0, 64)[:, None]
    cols = tl.program_id(1) * 64 + tl.arange(0, 64)[None, :]
    sums = tl.zeros((64, 64), tl.float32)
    for start in range(0, k, 32):
        depth = start + tl.arange(0, 32)
        left = tl.load(a + rows * k + depth[None, :], (rows < m) & (depth[None, :] < k), 0.0)
        right = tl.load(b + depth[:, None] * n + cols, (depth[:, None] < k) & (cols < n), 0.0)
        sums = tl.dot(left, right, sums)
    tl.store(c + rows * n + cols, sums, (rows < m) & (cols < n))


@triton.jit
def attention(q, k, v, out, queries, keys, scale, ROWS: tl.constexpr, WIDTH: tl.constexpr):
    """Both counts must be whole tiles, so nothing is masked. `scale` includes log2(e)."""
    head, across = tl.program_id(1), tl.arange(0, WIDTH)[None, :]
    own = (head * queries + tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]) * WIDTH + across
    asked = tl.load(q + own)
    peak = tl.full((ROWS,), -float("inf"), tl.float32)
    total = tl.zeros((ROWS,), tl.float32)
    sums = tl.zeros((ROWS, WIDTH), tl.float32)
    for start in range(0, keys, 64):
        at = (head * keys + start + tl.arange(0, 64)[:, None]) * WIDTH + across
        scores = tl.dot(asked, tl.trans(tl.load(k + at)))
        higher = tl.maximum(peak, tl.max(scores, 1) * scale)
        weights = tl.exp2(scores * scale - higher[:, None])
        fade = tl.exp2(peak - higher)
        total = total * fade + tl.sum(weights, 1)
        sums = tl.dot(weights.to(tl.float16), tl.load(v + at), sums * fade[:, None])
        peak = higher
    tl.store(out + own, sums / total[:, None])


def write(name, kernel, types, warps, stages, **constants):
    signature = dict(zip(kernel.arg_names, types + ["constexpr"] * len(constants)))
    # Every pointer and size must then be a multiple of 16.
    aligned = {(at,): [["tt.divisibility", 16]] for at, ty in enumerate(types) if ty != "fp32"}
    source = ASTSource(kernel, signature, constants, aligned)
    compiled = triton.compile(source, GPUTarget("cuda", 80, 32), {"num_warps": warps, "num_stages": stages})
    folder = pathlib.Path(sys.argv[1])
    (folder / f"{name}.ptx").write_text(compiled.asm["ptx"])
    (folder / f"{name}.shared").write_text(str(compiled.metadata.shared))


write("product", product, ["*fp16", "*fp16", "*fp32", "i32", "i32", "i32"], 4, 3)
for width, warps, stages in [(64, 4, 3), (128, 8, 2)]:
    types = ["*fp16", "*fp16", "*fp16", "*fp32", "i32", "i32", "fp32"]
    write(f"attention_{width}", attention, types, warps, stages, ROWS=128, WIDTH=width)
