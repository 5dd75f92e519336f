"""The converter for the grouped GEMM of a mixture of experts, which runs only the chosen ones."""

from typing import Any

import torch

from qopt.frontends.torch.converters.builder import Builder
from qopt.frontends.torch.converters.elementwise import compare, count_up
from qopt.frontends.torch.converters.registry import converts, reads_constants
from qopt.frontends.torch.converters.selection import find_places
from qopt.frontends.torch.sizes import Like
from qopt.frontends.torch.values import Value
from qopt.runtime import Error


def _apply_expert(b: Builder, rows: Value, weights: Any, expert: Value, among: range) -> Value:
    """Finds the `expert` by halving, so that each is a layer of its own."""
    shape = (rows.shape[0], weights.shape[2])
    if len(among) == 1:
        weight = b.constant(weights[among[0]].T)
        return b.op("linear", rows, weight, shape=shape, role=str(among[0]))
    half = len(among) // 2
    return b.branch(
        compare(b, "lt", expert, b.filled(among[half], (), torch.int64)),
        [Like(shape, rows.dtype)],
        lambda: [_apply_expert(b, rows, weights, expert, among[:half])],
        lambda: [_apply_expert(b, rows, weights, expert, among[half:])],
    )[0]


@converts(torch.ops.aten._grouped_mm, "transformers.grouped_mm_fallback")
@reads_constants
def _grouped_mm(b: Builder, input: Any, offs: Any, **given: Any) -> Value:
    """Expert `i` takes the rows from `offs[i - 1]` up to `offs[i]`."""
    weights = given["mat2" if "mat2" in given else "weight"]
    if not torch.is_tensor(weights) or weights.dim() != 3 or len(input.shape) != 2 or offs is None:
        raise Error("it needs a matrix, a stack of constant weights, and offsets")
    input, offs = (b.constant(x) if torch.is_tensor(x) else x for x in (input, offs))
    ends, experts = b.convert(offs, torch.int64), len(weights)
    bounds = b.op("cat", b.filled(0, (1,), ends.dtype), ends, shape=(experts + 1,), axis=0)
    starts = b.slice(bounds, 0, 0, experts)
    counts = b.combine("sub", ends, starts)
    chosen, count = find_places(b, counts, b.symbols.make_data_size()), b.symbols.make_data_size()

    def run_expert(turn: Value, result: Value) -> list[Value]:
        expert = b.take(chosen, turn)
        b.set_size(count, b.take(counts, expert))
        places = b.combine("add", count_up(b, (count,)), b.take(starts, expert))
        b.check_indices(places, input, 0)
        rows = _apply_expert(b, b.take(input, places), weights, expert, range(experts))
        return [b.put(result, places, rows)]

    return b.repeat(chosen.shape[0], [b.fill(0, b.shape, b.dtype)], run_expert)[0]
