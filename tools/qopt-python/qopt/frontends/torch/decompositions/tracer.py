"""Imports an op that has no converter through a decomposition of that one op."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
import torch.utils._pytree as pytree
from torch._decomp import decomposition_table
from torch._subclasses.fake_tensor import FakeTensor, unset_fake_temporarily
from torch.fx import Node
from torch.utils._python_dispatch import TorchDispatchMode

from qopt.frontends.torch.converters.registry import bind, find_converter
from qopt.frontends.torch.converters.windows import spare_unchanged_dimensions
from qopt.frontends.torch.decompositions import layers, pools, resizes, signals, tensors  # noqa: F401
from qopt.frontends.torch.decompositions.registry import DECOMPOSITIONS
from qopt.frontends.torch.guards import is_about_size_one
from qopt.frontends.torch.sizes import Symbols, Unsupported
from qopt.frontends.torch.values import Value
from qopt.runtime import Error

aten = torch.ops.aten
_MAX_DEPTH = 16

# Takes an op, its arguments by name, and an example of its result.
Emit = Callable[[Any, dict[str, Any], Any], Any]


class UnknownOp(Error):
    pass


def _find_decomposition(op: Any) -> Callable[..., Any] | None:
    if decomposition := DECOMPOSITIONS.get(op) or decomposition_table.get(op):
        return decomposition
    if op._can_decompose():
        return op.decompose  # type: ignore[no-any-return]
    name = op.overloadpacket.__name__
    if op.namespace == "prims" and hasattr(aten, name):
        twin = getattr(aten, name)
        tags = (getattr(twin, overload).tags for overload in twin.overloads())
        return twin if any(torch.Tag.pointwise in some for some in tags) else None
    return None


def _find_functional_form(op: Any) -> Any:
    name = op.overloadpacket.__name__
    if op._schema.is_mutable and name.endswith("_") and torch.Tag.inplace_view not in op.tags:
        return getattr(getattr(aten, name[:-1], None), op._overloadname, None)
    return None


class _Tracer(TorchDispatchMode):
    """Runs an op on tensors without data, and emits the ops that it calls."""

    def __init__(self, emit: Emit, resolve: Callable[[Any], Any]) -> None:
        super().__init__()
        self._emit, self._resolve = emit, resolve
        self._values: dict[int, tuple[torch.Tensor, Any]] = {}
        self._active: list[Any] = []

    def bind(self, example: Any, value: Any) -> None:
        values = value if isinstance(value, list) else [value]
        for tensor, given in zip(pytree.tree_leaves(example), values, strict=False):
            if isinstance(tensor, torch.Tensor):
                self._values[id(tensor)] = tensor, given

    def look_up(self, example: Any) -> Any:
        if not isinstance(example, torch.Tensor):
            return self._resolve(example)
        if id(example) in self._values:
            value = self._values[id(example)][1]
            return replace(value, source_dtype=example.dtype) if isinstance(value, Value) else value
        if isinstance(example, FakeTensor):
            raise UnknownOp
        return example

    def _overwrite(self, tensor: torch.Tensor, value: Any) -> None:
        """Other views of the tensor can no longer be read."""
        storage = tensor.untyped_storage()._cdata
        self._values = {
            key: entry
            for key, entry in self._values.items()
            if entry[0].untyped_storage()._cdata != storage
        }
        self.bind(tensor, value)

    def decompose(self, op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if functional := _find_functional_form(op):
            with self:
                result = functional(*args, **kwargs).to(args[0].dtype)
            self._overwrite(args[0], self.look_up(result))
            return args[0]
        decomposition = _find_decomposition(op)
        if decomposition is None or op in self._active or len(self._active) > _MAX_DEPTH:
            raise UnknownOp
        self._active.append(op)
        with self:
            result = decomposition(*args, **kwargs)
        self._active.pop()
        if result is NotImplemented:
            raise UnknownOp
        return result

    def __torch_dispatch__(self, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if "Tensor" not in str([result.type for result in op._schema.returns]):
            return op(*args, **kwargs)
        if op in (aten.lift_fresh.default, aten.lift_fresh_copy.default):
            result = op(*args, **kwargs)
            self.bind(result, self.look_up(args[0]))
            return result
        if find_converter(op) is None:
            return self.decompose(op, args, kwargs)
        arguments = pytree.tree_map(self.look_up, bind(op, args, kwargs))
        result = op(*args, **kwargs)
        try:
            with unset_fake_temporarily():
                value = self._emit(op, arguments, result)
        except Unsupported:
            return self.decompose(op, args, kwargs)
        (self._overwrite if op._schema.is_mutable else self.bind)(result, value)
        return result


def decompose(
    node: Node, get: Callable[[Node], Any], emit: Emit, symbols: Symbols
) -> Value | list[Value]:
    """`get` gives the value of an argument."""
    fakes = [x for x in pytree.tree_leaves(node.meta.get("val")) if isinstance(x, FakeTensor)]
    if not fakes or not isinstance(node.target, torch._ops.OpOverload):
        raise UnknownOp
    tracer, mode = _Tracer(emit, symbols.resolve), fakes[0].fake_mode

    def get_example(argument: Node) -> Any:
        example = argument.meta.get("val")
        if isinstance(example, torch.Tensor):
            # A tensor of its own keeps changes in place from reaching the program's.
            example = example.detach()
            with unset_fake_temporarily():
                tracer.bind(example, get(argument))
        return example

    try:
        with mode, torch.no_grad():
            args, kwargs = torch.fx.map_arg((node.args, node.kwargs), get_example)
            args = tuple(spare_unchanged_dimensions(node, args, symbols))
            guards = len(mode.shape_env.guards) if mode.shape_env else 0
            result = tracer.decompose(node.target, args, kwargs)
    except Error:
        raise
    except Exception as error:
        raise UnknownOp from error
    for guard in mode.shape_env.guards[guards:] if mode.shape_env else ():
        # The user's program may not take on any other, since it could fix a size.
        if not is_about_size_one(guard.expr):
            raise Error("it is not supported with this dynamic size")
        symbols.assume(guard.expr)
    return pytree.tree_map(  # type: ignore[no-any-return]
        partial(_Tracer.look_up, tracer), list(result) if isinstance(result, tuple) else result
    )
