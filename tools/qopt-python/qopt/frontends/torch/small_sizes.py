"""Tries a model at the sizes that export never looks at.

Export takes each size to be 2 or more, and says nothing if the model or an op does something else
at 1, as `squeeze` does. It also assumes that the sizes within the model are not 1 wherever it
asks for strides, which seldom matters. Running the model there tells which is the case.
"""

import bisect
from collections.abc import Iterable, Iterator
from typing import Any

import sympy
import torch
from torch.export import ExportedProgram
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

from qopt.frontends.torch.sizes import Symbols
from qopt.frontends.torch.source.agreement import compare
from qopt.frontends.torch.source.model import Batch, Inputs, ModelError, Source
from qopt.frontends.torch.source.watcher import list_tensors
from qopt.runtime import Error

aten = torch.ops.aten
_RESHAPES = {aten.view.default, aten.reshape.default}

# A value for each symbol.
Point = dict[Any, Any]


def _evaluate(size: Any, point: Point) -> int:
    return int(size.node.expr.xreplace(point)) if isinstance(size, torch.SymInt) else int(size)


def _holds(guard: Any, point: Point) -> bool:
    try:
        return bool(guard.xreplace(point))
    except (ZeroDivisionError, AssertionError):
        return False


def _find_point(guard: Any, symbols: Symbols) -> Point | None:
    """The greatest sizes, up to the example's, that break a guard `size != 1` or `size != 0`."""

    def cap(limit: int) -> Point:
        return {
            symbol: sympy.Integer(
                max(min(example, limit), symbols.ranges[symbol].lower)
                if symbol in guard.free_symbols
                else example
            )
            for symbol, example in symbols.examples.items()
        }

    limits = range(1, max(symbols.examples.values()) + 1)
    count = bisect.bisect(limits, False, key=lambda n: _holds(guard.lhs > guard.rhs, cap(n)))
    point = cap(count)
    is_taken = all(_holds(other, point) for other in symbols.guards)
    return point if is_taken and not _holds(guard, point) else None


class _Trial:
    def __init__(
        self, program: ExportedProgram, source: Source | None, example: Inputs, noise: float
    ) -> None:
        self._program, self._source, self._example, self._noise = program, source, example, noise
        names = program.graph_signature.user_inputs
        nodes = program.graph.find_nodes(op="placeholder")
        self._fakes = list_tensors([x.meta.get("val") for x in nodes if x.name in names])

    def _shrink(self, point: Point) -> Iterator[list[torch.Tensor]]:
        """Inputs of these sizes: first a part of the example, then one whose indices are all 0."""
        generator, inputs = torch.Generator().manual_seed(0), []
        for x, fake in zip(self._example, self._fakes, strict=True):
            shape = [_evaluate(size, point) for size in fake.shape]
            for dim, size in enumerate(shape):
                x = x.index_select(dim, torch.arange(size) % max(x.shape[dim], 1))
            # An example of zeros would hide most differences.
            if x.is_floating_point() and not x.any():
                x = torch.rand(shape, generator=generator).to(x.dtype)
            inputs.append(x)
        yield inputs
        yield [x * (x.is_floating_point() or x.dtype == torch.bool) for x in inputs]

    def passes(self, point: Point) -> bool:
        """Whether each op gives the shape that export says, and the graph the module's results."""

        def check_shape(node: Node, value: Any) -> None:
            for real, fake in zip(
                list_tensors(value), list_tensors(node.meta.get("val")), strict=node.op != "output"
            ):
                if free_unbacked_symbols(fake):
                    continue
                shape = torch.Size(_evaluate(size, point) for size in fake.shape)
                is_reshaped = all(user.target in _RESHAPES for user in node.users)
                if shape != real.shape and not (is_reshaped and shape.numel() == real.numel()):
                    raise Error("the shape differs")

        for batch in map(Batch, self._shrink(point)):
            try:
                (got,) = Source.of_program(self._program, check_shape).run([batch])
                if self._source is None:
                    return True
                (wanted,) = self._source.run([batch])
            except ModelError:
                continue
            results = [wanted.select()], [got.select()]
            return compare(self._source, [batch], *results, self._noise) is None
        return False


def find_needed_guards(
    program: ExportedProgram, source: Source | None, example: Inputs, noise: float
) -> tuple[list[Any], list[Any]]:
    """The guards to add to those of export, and the ones to drop, which only speak of strides.

    `source` is the module. Without it, a branch may hide behind any guard, so all of them stay.
    """
    symbols = Symbols(program)
    doubts = [guard for guard in symbols.guards if source and guard in symbols.stride_guards]
    symbols.guards = [
        guard
        for guard in symbols.guards
        if guard not in doubts and not symbols.depends_on_data(guard)
    ]
    ones = [symbol for symbol in symbols.examples if symbols.ranges[symbol].lower == 1]
    trial, verdicts = _Trial(program, source, example, noise), dict[tuple[Any, ...], bool]()

    def passes(point: Point) -> bool:
        if (key := tuple(point.values())) not in verdicts:
            is_taken = all(_holds(guard, point) for guard in symbols.guards)
            verdicts[key] = is_taken and trial.passes(point)
        return verdicts[key]

    def weaken(guard: Any) -> Any:
        """What is needed of `guard`, or None if there are no sizes to try it at."""
        if not guard.free_symbols or (point := _find_point(guard, symbols)) is None:
            return None
        if passes(point):
            return sympy.true
        # Export need not know that two sizes go together, as the batch of a mask and its tokens do.
        leaders = {symbols.examples[x]: x for x in sympy.ordered(guard.free_symbols)}
        partners = {
            symbol: leader
            for symbol, example in symbols.examples.items()
            if symbol not in guard.free_symbols
            and (leader := leaders.get(example)) is not None
            and point[leader] in symbols.ranges[symbol]
        }

        def passes_with(some: Iterable[Any]) -> bool:
            return passes(point | {symbol: point[partners[symbol]] for symbol in some})

        if not passes_with(partners):
            return guard
        for symbol in list(partners):
            if passes_with(partners.keys() - {symbol}):
                del partners[symbol]
        return guard | sympy.And(*(sympy.Eq(*pair) for pair in partners.items()))

    added = [weaken(sympy.Ne(symbol, 1)) for symbol in ones]
    rest = [x for x, guard in zip(ones, added, strict=True) if guard != sympy.Ne(x, 1)]
    if len(rest) > 1:
        added.append(weaken(sympy.Ne(sympy.Mul(*rest), 1)))
    weakened = {guard: new for guard in doubts if (new := weaken(guard)) is not None}
    return [x for x in (*added, *weakened.values()) if x is not None], list(weakened)
