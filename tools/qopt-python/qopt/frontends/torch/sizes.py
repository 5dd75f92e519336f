"""The sizes of an exported graph, which may depend on those of its inputs."""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NoReturn

import sympy
import torch
import torch.utils._pytree as pytree
from torch._ops import HigherOrderOperator
from torch.export import ExportedProgram
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.utils._sympy.functions import FloorDiv, PythonMod
from torch.utils._sympy.printers import PythonPrinter
from torch.utils._sympy.value_ranges import ValueRanges, bound_sympy

from qopt.frontends.torch.affine import Expression, Translator
from qopt.frontends.torch.guards import find_guards, find_stride_guards, list_all_nodes
from qopt.runtime import Error

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)
_NO_LIMIT = 2**31 - 1


class Unsupported(Error):
    """A converter cannot take this form of its op, which a decomposition may still do."""


def _arithmetic(combine: Callable[[Any, Any], Any], reverse: bool = False) -> Any:
    def apply(self: "Size", other: "Dim | float") -> Any:
        pair = self.expression, sympy.sympify(getattr(other, "expression", other))
        return self.symbols.make(combine(*(pair[::-1] if reverse else pair)))

    return apply


def _comparison(holds: Callable[[Any, int], Any]) -> Any:
    def compare(self: "Size", other: "Dim") -> bool:
        difference = self.expression - getattr(other, "expression", other)
        bounds = bound_sympy(difference, self.symbols.ranges)
        if bool(holds(bounds.lower, 0)) != bool(holds(bounds.upper, 0)):
            self.__index__()
        return bool(holds(bounds.lower, 0))

    return compare


@dataclass(frozen=True)
class Size:
    """A number that is known only in a run. Two are equal if they are written the same."""

    expression: Any
    symbols: "Symbols" = field(compare=False)

    __add__ = __radd__ = _arithmetic(operator.add)
    __mul__ = __rmul__ = _arithmetic(operator.mul)
    __sub__, __rsub__ = _arithmetic(operator.sub), _arithmetic(operator.sub, reverse=True)
    __floordiv__, __mod__ = _arithmetic(FloorDiv), _arithmetic(PythonMod)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)

    def __neg__(self) -> Any:
        return self * -1

    def __index__(self) -> NoReturn:
        raise Unsupported("it is not supported with this dynamic size")


# A size is a number or a `Size`, on which the same arithmetic works.
Dim = Any
Shape = tuple[Dim, ...]


def is_static(shape: Iterable[Dim]) -> bool:
    return not any(isinstance(size, Size) for size in shape)


def broadcast(*shapes: Shape) -> Shape:
    rank = max(map(len, shapes))
    columns = zip(*((1,) * (rank - len(shape)) + shape for shape in shapes), strict=True)
    return tuple(next((size for size in column if size != 1), 1) for column in columns)


def to_affine(size: Dim) -> Expression:
    return size.symbols.translate(size.expression) if isinstance(size, Size) else int(size)


@dataclass(frozen=True)
class Like:
    """A tensor without its data."""

    shape: Shape
    dtype: torch.dtype
    is_dense_on_cpu: bool = True


def _list_symbolic(example: Any) -> list[Any]:
    """The symbolic numbers and sizes within `example`."""
    leaves = pytree.tree_leaves(example)
    return [x for leaf in leaves for x in getattr(leaf, "shape", [leaf]) if isinstance(x, SYMBOLIC)]


def _may_have_data_sizes(node: torch.fx.Node) -> bool:
    return "unbacked_bindings" in node.meta or isinstance(node.target, HigherOrderOperator)


class Symbols:
    """The dynamic sizes of a program, but for those that `fixed` gives a value.

    They are numbered from `first` on, since other entries may have some too.
    """

    def __init__(
        self, program: ExportedProgram, fixed: Mapping[Any, int] | None = None, first: int = 0
    ) -> None:
        self._program, self._fixed, self._first = program, dict(fixed or {}), first
        self.indices: dict[Any, int] = {}
        self.ranges: dict[Any, Any] = {}
        # The name, the range and the example of each, and whether it depends on the data.
        self.declarations: list[tuple[str, int, int, int, bool]] = []
        # Of those that the inputs' shapes give.
        self.examples: dict[Any, int] = {}
        # Those that depend on the data, and that no op has set so far.
        self.unset: set[Any] = set()
        self._environment: Any = None
        self._translator = Translator(self.indices, self.ranges)
        self.translate = cache(self._translator.size)
        for node in program.graph.find_nodes(op="placeholder"):
            example = node.meta.get("val")
            if isinstance(example, SYMBOLIC):
                raise Error(f"input '{node.name}' is a dynamic number; pass it as a tensor")
            for dim, size in enumerate(example.shape if isinstance(example, torch.Tensor) else ()):
                if isinstance(size, torch.SymInt):
                    self._declare(size.node, f"{node.name}.shape[{dim}]")
        if any(_may_have_data_sizes(node) for node in program.graph.nodes):
            for node in list_all_nodes(program.graph_module):
                self._declare_data_sizes(node.meta.get("val"))
        guards = find_guards(program, self._environment)
        # What tracing assumed beyond the ranges.
        self.guards: list[Any] = []
        for guard in guards:
            self.assume(guard)
        self.stride_guards = find_stride_guards(self._environment)
        # A size that tracing took to be 1 broadcasts, however it is written.
        gaps = [guard.lhs - guard.rhs for guard in self.guards if isinstance(guard, sympy.Eq)]
        self._ones = {1 + sign * gap for gap in gaps for sign in (1, -1)}

    def _declare(self, size: Any, place: str) -> None:
        environment = self._environment = size.shape_env
        for symbol in size.expr.free_symbols - self.indices.keys() - self._fixed.keys():
            bounds = self._program.range_constraints.get(symbol) or environment.var_to_range[symbol]
            sources = [source.name for source in environment.var_to_sources.get(symbol, ())]
            # A `Dim` that only occurs within others, as in `2 * half`, is its own source.
            names = (environment.source_name_to_debug_name.get(x, x) for x in sources)
            name = next(filter(str.isidentifier, names), "")
            low, high = max(int(bounds.lower), 1), int(min(bounds.upper, _NO_LIMIT))
            # Export traces as if sizes were at least 2. Whether 1 works too is tried later.
            low = 1 if low == 2 and not name else low
            example = min(max(int(environment.backed_var_to_val.get(symbol, low)), low), high)
            if not name:
                name = place if size.expr == symbol else str(symbol)
            self.examples[symbol] = example
            self._add(symbol, (name, low, high, example, False))

    def _add(self, symbol: Any, declaration: tuple[str, int, int, int, bool]) -> None:
        self.indices[symbol] = self._first + len(self.indices)
        self.ranges[symbol] = ValueRanges(*declaration[1:3])
        self.declarations.append(declaration)

    def _add_data_size(self, symbol: Any, low: int, high: int) -> None:
        self._add(symbol, (str(symbol), low, high, min(max(low, 1), high), True))
        self.unset.add(symbol)

    def _declare_data_sizes(self, example: Any) -> None:
        for number in _list_symbolic(example):
            environment = self._environment = number.node.shape_env
            for symbol in sympy.ordered(free_unbacked_symbols(number) - self.indices.keys()):
                if symbol.is_integer:
                    bounds = environment.var_to_range[symbol]
                    low, high = max(bounds.lower, -_NO_LIMIT), min(bounds.upper, _NO_LIMIT)
                    self._add_data_size(symbol, int(low), int(high))

    def make_data_size(self) -> Size:
        """A size of a converter's own, which it must set."""
        symbol = sympy.Symbol(f"count{len(self.indices)}", integer=True, nonnegative=True)
        self._add_data_size(symbol, 0, _NO_LIMIT)
        return Size(symbol, self)

    def is_unset(self, size: Dim) -> bool:
        return isinstance(size, Size) and size.expression in self.unset

    def find_unset(self, example: Any) -> set[Any]:
        if not self.unset:
            return set()
        return {
            x for size in _list_symbolic(example) for x in size.node.expr.free_symbols
        } & self.unset

    def fix(self, example: Any, constant: Any) -> None:
        """Takes the sizes that depend on the data from the `constant` that `example` stands for."""
        for fake, real in zip(*map(pytree.tree_leaves, (example, constant)), strict=False):
            for size, number in zip(*(getattr(x, "shape", [x]) for x in (fake, real)), strict=True):
                for symbol in self.find_unset(size):
                    self._fixed[symbol] = int(number)
                    self.unset.remove(symbol)

    def depends_on_data(self, expression: Any) -> bool:
        return not getattr(expression, "free_symbols", set()) <= self.examples.keys()

    def make(self, expression: Any) -> Dim:
        if not expression.free_symbols:
            return int(expression) if expression.is_integer else float(expression)
        if not expression.free_symbols <= self.indices.keys():
            raise Error("arithmetic on a float that .item() gives is not supported; use the tensor")
        return 1 if expression in self._ones else Size(expression, self)

    def resolve(self, example: Any) -> Any:
        """Turns each tensor within `example` into a `Like`, and each symbolic number a `Dim`."""
        if isinstance(example, torch.Tensor):
            is_dense = example.is_cpu and example.layout == torch.strided
            return Like(tuple(map(self.resolve, example.shape)), example.dtype, is_dense)
        if isinstance(example, SYMBOLIC):
            number = example.node.expr.subs(self._fixed) if self._fixed else example.node.expr
            return self.make(number) if number.free_symbols else example.node.pytype(number)
        return (
            pytree.tree_map(self.resolve, example) if isinstance(example, tuple | list) else example
        )

    def assume(self, guard: Any) -> None:
        """Each call must meet `guard`."""
        # A symbol that tracing found equal to another is gone from the inputs' shapes.
        guard = self._environment.replace(guard) if self._environment else guard
        self.guards.append(guard.subs(self._fixed))

    def make_inputs(self) -> list[torch.Tensor]:
        """Zeros of the example's sizes."""
        names = self._program.graph_signature.user_inputs
        nodes = self._program.graph.find_nodes(op="placeholder")
        likes = (self.resolve(node.meta.get("val")) for node in nodes if node.name in names)
        return [
            torch.zeros([self._get_example(size) for size in like.shape], dtype=like.dtype)
            for like in likes
            if isinstance(like, Like)
        ]

    def _get_example(self, size: Dim) -> int:
        return int(size.expression.subs(self.examples) if isinstance(size, Size) else size)

    def check_all_are_known(self) -> None:
        for guard in self.guards:
            if not guard.free_symbols <= self.indices.keys():
                raise Error(
                    f"the model asserts {guard} of a float that depends on the data, which qopt "
                    "cannot check; assert it of a tensor, with torch._assert_async"
                )

    def list_conditions(self, guards: Sequence[Any]) -> list[tuple[Expression, bool, str]]:
        """Each constraint, with the way that Python would write it."""
        names = {
            x: sympy.Symbol(name)
            for x, (name, *_) in zip(self.indices, self.declarations, strict=True)
        }
        conditions = []
        for guard in (guard for guard in guards if guard.free_symbols):
            text = _Printer(names).doprint(guard)
            try:
                conditions.append((*self._translator.condition(guard), text))
            except Error:
                if bound_sympy(guard, self.ranges).lower != sympy.true:
                    raise Error(
                        f"qopt cannot check the export's assumption {text}; compute sizes with "
                        "whole numbers, or narrow their range so that it always holds"
                    ) from None
        return conditions


class _Printer(PythonPrinter):
    def __init__(self, names: Mapping[Any, Any]) -> None:
        super().__init__()
        self._names = names

    def _print_Relational(self, guard: Any) -> str:
        return f"{self._print(guard.lhs)} {guard.rel_op} {self._print(guard.rhs)}"

    def _print_Symbol(self, symbol: Any) -> str:
        return str(self._names[symbol])
