"""Writes the ops of the host, as MLIR text that holds nothing but numbers."""

import math
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import Any, NamedTuple

import torch

from qopt._native import Error
from qopt._sizes import Dim, Size, write_map
from qopt._values import ELEMENT_TYPES, HALF_TYPES, Value, tensor_type

# No tensor holds doubles, but sums and sizes are computed in them.
_TYPES = ELEMENT_TYPES | {torch.float64: "f64"}
_INTEGER_PREDICATES = {"eq": "eq", "ne": "ne", "lt": "slt", "le": "sle", "gt": "sgt", "ge": "sge"}
# By the name of SymPy's function.
_FLOAT_OPS = {
    "Add": "arith.addf",
    "Mul": "arith.mulf",
    "IntTrueDiv": "arith.divf",
    "FloatTrueDiv": "arith.divf",
    "Pow": "math.powf",
    "FloatPow": "math.powf",
    "Max": "arith.maximumf",
    "Min": "arith.minimumf",
}


class Scalar(NamedTuple):
    name: str
    dtype: torch.dtype


class Body:
    """Each method appends an op, and returns its result."""

    def __init__(self, tables: Sequence[Value]) -> None:
        self.lines: list[str] = []
        self._tables = tables

    def _emit(self, text: str) -> str:
        name = f"%s{len(self.lines)}"
        self.lines.append(f"{name} = {text}")
        return name

    def _convert(self, op: str, name: str, source: str, dtype: torch.dtype) -> Scalar:
        return Scalar(self._emit(f"arith.{op} {name} : {source} to {_TYPES[dtype]}"), dtype)

    def number(self, value: float | Size, dtype: torch.dtype) -> Scalar:
        if isinstance(value, Size):
            return self.cast(self._compute(value), dtype)
        exact = torch.float64 if isinstance(value, float) else torch.int64
        rounded = torch.tensor(value, dtype=exact).to(dtype).item()
        is_float = dtype.is_floating_point
        layout = ">d" if dtype == torch.float64 else ">f"
        text = "0x" + struct.pack(layout, rounded).hex() if is_float else int(rounded)
        return Scalar(self._emit(f"arith.constant {text} : {_TYPES[dtype]}"), dtype)

    def integer(self, value: Dim) -> Scalar:
        return self.number(value, torch.int64)

    def _compute(self, size: Size) -> Scalar:
        expression, name = size.expression, type(size.expression).__name__
        if expression.is_integer:
            index = self._emit(f"nn.size {write_map([size])}")
            return self._convert("index_cast", index, "index", torch.int64)
        parts = [self.number(size.symbols.make(x), torch.float64) for x in expression.args]
        if name in _FLOAT_OPS:
            return reduce(lambda x, y: self.op(_FLOAT_OPS[name], x, y), parts)
        if name in ("OpaqueUnaryFn_sqrt", "OpaqueUnaryFn_log"):
            return self.op(f"math.{name.partition('_')[2]}", *parts)
        if name == "ToFloat":
            return parts[0]
        raise Error(f"the dynamic number {expression} is not supported")

    def op(self, name: str, *operands: Scalar) -> Scalar:
        """An op whose operands and result have one type."""
        dtype, names = operands[0].dtype, ", ".join(x.name for x in operands)
        return Scalar(self._emit(f"{name} {names} : {_TYPES[dtype]}"), dtype)

    def add(self, x: Scalar, y: Scalar) -> Scalar:
        return self.op("arith.addf" if x.dtype.is_floating_point else "arith.addi", x, y)

    def mul(self, x: Scalar, y: Scalar) -> Scalar:
        return self.op("arith.mulf" if x.dtype.is_floating_point else "arith.muli", x, y)

    def both(self, *conditions: Scalar) -> Scalar:
        return reduce(lambda x, y: self.op("arith.andi", x, y), conditions)

    def either(self, *conditions: Scalar) -> Scalar:
        return reduce(lambda x, y: self.op("arith.ori", x, y), conditions)

    def wrap(self, index: Scalar, size: Dim) -> Scalar:
        """A negative index counts from the end."""
        index = self.cast(index, torch.int64)
        is_negative = self.compare("lt", index, self.integer(0))
        return self.select(is_negative, self.add(index, self.integer(size)), index)

    def _test(self, predicate: str, x: Scalar, y: Scalar) -> str:
        if x.dtype.is_floating_point:
            op = "cmpf " + ("une" if predicate == "ne" else "o" + predicate)
        else:
            op = "cmpi " + _INTEGER_PREDICATES[predicate]
        return self._emit(f"arith.{op}, {x.name}, {y.name} : {_TYPES[x.dtype]}")

    def compare(self, predicate: str, x: Scalar, y: Scalar) -> Scalar:
        return self._convert("extui", self._test(predicate, x, y), "i1", torch.bool)

    def select(self, condition: Scalar, x: Scalar, y: Scalar) -> Scalar:
        holds = self._test("ne", condition, self.number(0, condition.dtype))
        text = f"arith.select {holds}, {x.name}, {y.name} : {_TYPES[x.dtype]}"
        return Scalar(self._emit(text), x.dtype)

    def cast(self, x: Scalar | float | Size, dtype: torch.dtype) -> Scalar:
        if not isinstance(x, Scalar):
            return self.number(x, dtype)
        if dtype == torch.bool and x.dtype != dtype:
            return self.compare("ne", x, self.number(0, x.dtype))
        source = _TYPES[x.dtype]
        if source == _TYPES[dtype]:
            return Scalar(x.name, dtype)
        if dtype.is_floating_point and x.dtype.is_floating_point:
            op = "extf" if dtype == torch.float64 else "truncf"
            return self._convert(op, x.name, source, dtype)
        if dtype.is_floating_point or x.dtype.is_floating_point:
            return self._convert(
                "sitofp" if dtype.is_floating_point else "fptosi", x.name, source, dtype
            )
        return self._convert(
            "extsi" if dtype.itemsize > x.dtype.itemsize else "trunci", x.name, source, dtype
        )

    def round_to(self, x: Scalar | float | Size, dtype: torch.dtype) -> Scalar:
        """As `cast`, but a float of 16 bits is held in 32."""
        if dtype not in HALF_TYPES:
            return self.cast(x, dtype)
        x, limits = self.cast(x, torch.float32), torch.finfo(dtype)

        def number(value: float) -> Scalar:
            return self.number(value, torch.float64)

        # Adding a power of two rounds away the bits below its last. Doubles have room for it.
        size = self.op("math.absf", self.cast(x, torch.float64))
        least = self.op("arith.maximumf", size, number(limits.smallest_normal))
        bits = self._convert("bitcast", least.name, "f64", torch.int64)
        exponent = self.op("arith.andi", bits, self.integer(0x7FF << 52))
        power = self._convert("bitcast", exponent.name, "i64", torch.float64)
        shift = self.mul(power, number(limits.eps * 2.0**52))
        rounded = self.op("arith.subf", self.add(size, shift), shift)
        is_beyond = self.either(
            self.compare("gt", rounded, number(limits.max)),
            self.compare("eq", size, number(math.inf)),
        )
        rounded = self.cast(self.select(is_beyond, number(math.inf), rounded), torch.float32)
        return self.op("math.copysign", rounded, x)

    def position(self, dim: int) -> Scalar:
        """Where along `dim` the element that is being computed lies."""
        return self._convert(
            "index_cast", self._emit(f"linalg.index {dim} : index"), "index", torch.int64
        )

    def _as_index(self, x: Scalar) -> str:
        return self._emit(f"arith.index_cast {x.name} : i64 to index")

    def _locate(self, name: str, like: Value, positions: Sequence[Scalar]) -> str:
        """A position outside the tensor becomes the nearest one."""
        indices = []
        for position, size in zip(positions, like.shape, strict=True):
            inside = self.op(
                "arith.minsi", self.cast(position, torch.int64), self.integer(size - 1)
            )
            indices.append(self._as_index(self.op("arith.maxsi", inside, self.integer(0))))
        return f"{name}[{', '.join(indices)}] : {tensor_type(like.shape, like.dtype)}"

    def look_up(self, table: int, positions: Sequence[Scalar]) -> Scalar:
        place = self._locate(f"%table{table}", self._tables[table], positions)
        return Scalar(self._emit(f"tensor.extract {place}"), self._tables[table].dtype)


class Loops(Body):
    """Changes a tensor element by element, for what `linalg` cannot express."""

    def __init__(self, base: Value, tables: Sequence[Value]) -> None:
        super().__init__(tables)
        self._base = base
        self.latest = "%base"

    def load(self, positions: Sequence[Scalar]) -> Scalar:
        place = self._locate(self.latest, self._base, positions)
        return Scalar(self._emit(f"tensor.extract {place}"), self._base.dtype)

    def store(self, x: Scalar, positions: Sequence[Scalar]) -> None:
        x, place = self.cast(x, self._base.dtype), self._locate(self.latest, self._base, positions)
        self.latest = self._emit(f"tensor.insert {x.name} into {place}")

    @contextmanager
    def over(self, *counts: Dim | Scalar) -> Iterator[list[Scalar]]:
        """A nest of loops. It gives their indices."""
        tensor = tensor_type(self._base.shape, self._base.dtype)
        results, indices = [], []
        for count in counts:
            bounds = (0, count, 1)
            low, high, step = (self._as_index(self.cast(x, torch.int64)) for x in bounds)
            name = f"%loop{len(self.lines)}"
            results.append(
                self._emit(
                    f"scf.for {name}.i = {low} to {high} step {step} "
                    f"iter_args({name}.t = {self.latest}) -> ({tensor}) {{"
                )
            )
            self.latest = f"{name}.t"
            indices.append(self._convert("index_cast", f"{name}.i", "index", torch.int64))
        yield indices
        for result in reversed(results):
            self.lines.append(f"scf.yield {self.latest} : {tensor} }}")
            self.latest = result

    def scan(self, count: Dim, initial: Scalar, step: Callable[[Scalar, Scalar], Scalar]) -> None:
        """A loop in which `step` gets the index, and what it returned the time before."""
        types = f"{tensor_type(self._base.shape, self._base.dtype)}, {_TYPES[initial.dtype]}"
        low, high, one = (self._as_index(self.integer(x)) for x in (0, count, 1))
        name = f"%scan{len(self.lines)}"
        self.lines.append(
            f"{name}:2 = scf.for {name}.i = {low} to {high} step {one} "
            f"iter_args({name}.t = {self.latest}, {name}.x = {initial.name}) -> ({types}) {{"
        )
        self.latest = f"{name}.t"
        index = self._convert("index_cast", f"{name}.i", "index", torch.int64)
        carried = step(index, Scalar(f"{name}.x", initial.dtype))
        self.lines.append(f"scf.yield {self.latest}, {carried.name} : {types} }}")
        self.latest = f"{name}#0"


def _write_function(arguments: dict[str, Value], result: str, body: str) -> str:
    listed = (f"{name}: {tensor_type(x.shape, x.dtype)}" for name, x in arguments.items())
    return f"func.func @f({', '.join(listed)}) -> {result} {{ {body} }}"


def _name_tables(tables: Sequence[Value]) -> dict[str, Value]:
    return {f"%table{i}": table for i, table in enumerate(tables)}


def write_loops(base: Value, tables: Sequence[Value], build: Callable[[Loops], None]) -> str:
    """A function of `base` and the tables."""
    loops, tensor = Loops(base, tables), tensor_type(base.shape, base.dtype)
    build(loops)
    body = f"{' '.join(loops.lines)} return {loops.latest} : {tensor}"
    return _write_function({"%base": base} | _name_tables(tables), tensor, body)


def _write_init(shape: Sequence[Dim], dtype: torch.dtype, initial: float | None) -> str:
    tensor, body = tensor_type(shape, dtype), Body(())
    sizes = [body._emit(f"nn.size {write_map([n])}") for n in shape if isinstance(n, Size)]
    empty = f"tensor.empty({', '.join(sizes)}) : {tensor}"
    if initial is not None:
        ins = f"{body.number(initial, dtype).name} : {_TYPES[dtype]}"
        empty = f"linalg.fill ins({ins}) outs({body._emit(empty)} : {tensor}) -> {tensor}"
    return f"{' '.join(body.lines)} %init = {empty}".replace("%s", "%init")


def write_generic(
    operands: Sequence[Any],
    tables: Sequence[Value],
    compute: Callable[..., Scalar],
    shape: Sequence[Dim],
    dtype: torch.dtype,
    initial: float | None = None,
) -> str:
    """A function of the operands that are tensors, and then of the tables.

    With `initial`, it reduces the first operand to `shape`, and `compute` gets the result so far.
    """
    inputs = {f"%in{i}": x for i, x in enumerate(operands) if isinstance(x, Value)}
    body = Body(tables)
    elements = [
        Scalar(f"%in{i}.x", x.dtype) if isinstance(x, Value) else x for i, x in enumerate(operands)
    ]
    so_far = [] if initial is None else [Scalar("%out", dtype)]
    result = body.cast(compute(body, *elements, *so_far), dtype)

    trips = shape if initial is None else operands[0].shape
    loops = [f"d{dim}" for dim in range(len(trips))]

    def write_indices(sizes: Sequence[Dim]) -> str:
        aligned = enumerate(sizes, len(trips) - len(sizes))
        indices = ("0" if size == 1 != trips[d] else loops[d] for d, size in aligned)
        return f"affine_map<({', '.join(loops)}) -> ({', '.join(indices)})>"

    maps = ", ".join(map(write_indices, [*(x.shape for x in inputs.values()), shape]))
    kinds = ('"parallel"' if n == m else '"reduction"' for n, m in zip(shape, trips, strict=True))
    types = ", ".join(tensor_type(x.shape, x.dtype) for x in inputs.values())
    ins = f"ins({', '.join(inputs)} : {types})" if inputs else ""
    block = "".join(f"{name}.x: {_TYPES[x.dtype]}, " for name, x in inputs.items())
    element, tensor = _TYPES[dtype], tensor_type(shape, dtype)
    text = f"""{_write_init(shape, dtype, initial)}
      %result = linalg.generic {{indexing_maps = [{maps}], iterator_types = [{", ".join(kinds)}]}}
          {ins} outs(%init : {tensor}) {{
      ^bb0({block}%out: {element}):
        {" ".join(body.lines)}
        linalg.yield {result.name} : {element}
      }} -> {tensor}
      return %result : {tensor}"""
    return _write_function(inputs | _name_tables(tables), tensor, text)
