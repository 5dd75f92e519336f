"""Converters for the ops that have graphs of their own: `cond`, `while_loop`, `scan` and `map`.

A number that such an op carries or gives is a tensor in the graph, and sets a symbol where it is
read.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol

import torch
from torch.fx import Node

from qopt.frontends.torch.converters.builder import Builder
from qopt.frontends.torch.sizes import Like, Size
from qopt.frontends.torch.values import Value, get_stored_type
from qopt.runtime import Error


class Scope(Protocol):
    """The graph that the op is in."""

    def get(self, argument: Any) -> Any:
        """The value of a node, or the number itself."""

    def import_region(self, holder: Node, arguments: Sequence[Any]) -> list[Any]:
        """Each argument is a value, a number or a node of this graph. Returns the results."""


def _as_tensor(b: Builder, x: Any) -> Value:
    if isinstance(x, Value):
        return x
    if not isinstance(x, int | Size):
        raise Error("it can pass only real tensors and whole numbers")
    return b.filled(x, (), torch.int64)


def _get_type(result: Any) -> Like:
    is_tensor = isinstance(result, Like)
    return Like(result.shape, get_stored_type(result)) if is_tensor else Like((), torch.int64)


def _restore_numbers(b: Builder, values: Sequence[Value], results: Sequence[Any]) -> list[Any]:
    for value, result in zip(values, results, strict=True):
        if isinstance(result, Size):
            b.set_size(result, value)
    return [x if isinstance(like, Like) else like for x, like in zip(values, results, strict=True)]


def _cond(
    b: Builder, scope: Scope, results: Sequence[Any], pred: Any, *sides_and_operands: Any
) -> list[Any]:
    *sides, operands = sides_and_operands
    types = list(map(_get_type, results))
    # These differ between the sides, so each sets them.
    open_sizes = {x for like in types for x in like.shape if b.symbols.is_unset(x)}

    def run(side: Node) -> list[Value]:
        values = [_as_tensor(b, x) for x in scope.import_region(side, operands)]
        pairs = list(zip(values, types, strict=True))
        found = {
            size: own
            for value, like in pairs
            for size, own in zip(like.shape, value.shape, strict=True)
            if size in open_sizes
        }
        for size, own in found.items():
            b.set_size(size, b.filled(own, (), torch.int64), again=True)
        return [b.restate(value, like.shape) for value, like in pairs]

    condition = _as_tensor(b, scope.get(pred))
    values = b.branch(condition, types, *(partial(run, side) for side in sides))
    return _restore_numbers(b, values, results)


def _while_loop(
    b: Builder,
    scope: Scope,
    results: Sequence[Any],
    test: Node,
    body: Node,
    first: Sequence[Any],
    others: Sequence[Any],
) -> list[Any]:
    def run(region: Node, *carried: Value) -> list[Value]:
        return [_as_tensor(b, x) for x in scope.import_region(region, [*carried, *others])]

    values = b.repeat_while(
        [_as_tensor(b, scope.get(x)) for x in first],
        lambda *carried: run(test, *carried)[0],
        partial(run, body),
    )
    return _restore_numbers(b, values, results)


def _scan(
    b: Builder,
    scope: Scope,
    results: Sequence[Any],
    body: Node,
    first: Sequence[Any],
    sequences: Sequence[Any],
    others: Sequence[Any],
) -> list[Any]:
    count, inputs = len(first), [_as_tensor(b, scope.get(x)) for x in sequences]
    stacks = [b.fill(0, like.shape, get_stored_type(like)) for like in results[count:]]

    def step(turn: Value, *carried: Value) -> list[Value]:
        items = [b.take(x, turn) for x in inputs]
        made = scope.import_region(body, [*carried[:count], *items, *others])
        pairs = zip(carried[count:], made[count:], strict=True)
        return [*made[:count], *(b.put(stack, turn, item) for stack, item in pairs)]

    return b.repeat(inputs[0].shape[0], [*map(scope.get, first), *stacks], step)


def _map(b: Builder, scope: Scope, results: Sequence[Any], body: Node, *lists: Any) -> list[Any]:
    return _scan(b, scope, results, body, [], *lists)


def _call(_: Builder, scope: Scope, __: Sequence[Any], *arguments: Any) -> list[Any]:
    """The mode that the region runs in makes no difference here."""
    holder, *operands = arguments[[isinstance(x, Node) for x in arguments].index(True) :]
    return scope.import_region(holder, operands)


# By the op's name. Each takes a builder, the scope, what the results are like, and the arguments.
CONTROL_FLOW: dict[str, Callable[..., list[Any]]] = {
    "cond": _cond,
    "while_loop": _while_loop,
    "scan": _scan,
    "map_impl": _map,
    "wrap_with_set_grad_enabled": _call,
    "wrap_with_autocast": _call,
}
