"""The sizes of an exported graph, which may depend on those of its inputs."""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NoReturn

import sympy
import torch
import torch.utils._pytree as pytree
from torch.export import ExportedProgram
from torch.utils._sympy.functions import FloorDiv, PythonMod
from torch.utils._sympy.printers import PythonPrinter
from torch.utils._sympy.value_ranges import ValueRanges, bound_sympy

from qopt.frontends.torch.affine import Expression, Translator
from qopt.frontends.torch.guards import find_guards, find_stride_guards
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


class Symbols:
    """The dynamic sizes of a program's inputs, but for those that `fixed` gives a value."""

    def __init__(self, program: ExportedProgram, fixed: Mapping[Any, int] | None = None) -> None:
        self._program, self._fixed = program, fixed or {}
        self.indices: dict[Any, int] = {}
        self.ranges: dict[Any, Any] = {}
        # The name, the range and the example of each.
        self.declarations: list[tuple[str, int, int, int]] = []
        self.examples: dict[Any, int] = {}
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
            self.indices[symbol], self.ranges[symbol] = len(self.indices), ValueRanges(low, high)
            self.examples[symbol] = example
            self.declarations.append((name, low, high, example))

    def make(self, expression: Any) -> Dim:
        if not expression.free_symbols:
            return int(expression) if expression.is_integer else float(expression)
        if not expression.free_symbols <= self.indices.keys():
            raise Error("a size or a number that depends on the data is not supported")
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
                    f"the model asserts {guard} of a number that depends on the data, which qopt "
                    "cannot check; assert it of a tensor, with torch._assert_async"
                )

    def list_conditions(self, guards: Sequence[Any]) -> list[tuple[Expression, bool, str]]:
        """Each constraint, with the way that Python would write it."""
        names = {x: sympy.Symbol(self.declarations[i][0]) for x, i in self.indices.items()}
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
