"""Writes a `linalg.generic`, as MLIR text that holds nothing but numbers."""

import struct
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch

from qopt._values import ELEMENT_TYPES, Value

_INTEGER_PREDICATES = {"eq": "eq", "ne": "ne", "lt": "slt", "le": "sle", "gt": "sgt", "ge": "sge"}


def tensor_type(shape: Sequence[int], dtype: torch.dtype) -> str:
    return f"tensor<{''.join(f'{size}x' for size in shape)}{ELEMENT_TYPES[dtype]}>"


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
        return Scalar(self._emit(f"arith.{op} {name} : {source} to {ELEMENT_TYPES[dtype]}"), dtype)

    def number(self, value: float, dtype: torch.dtype) -> Scalar:
        exact = torch.float64 if isinstance(value, float) else torch.int64
        rounded = torch.tensor(value, dtype=exact).to(dtype).item()
        is_float = dtype.is_floating_point
        text = "0x" + struct.pack(">f", rounded).hex() if is_float else int(rounded)
        return Scalar(self._emit(f"arith.constant {text} : {ELEMENT_TYPES[dtype]}"), dtype)

    def op(self, name: str, *operands: Scalar) -> Scalar:
        """An op whose operands and result have one type."""
        dtype, names = operands[0].dtype, ", ".join(x.name for x in operands)
        return Scalar(self._emit(f"{name} {names} : {ELEMENT_TYPES[dtype]}"), dtype)

    def add(self, x: Scalar, y: Scalar) -> Scalar:
        return self.op("arith.addf" if x.dtype.is_floating_point else "arith.addi", x, y)

    def _test(self, predicate: str, x: Scalar, y: Scalar) -> str:
        if x.dtype.is_floating_point:
            op = "cmpf " + ("une" if predicate == "ne" else "o" + predicate)
        else:
            op = "cmpi " + _INTEGER_PREDICATES[predicate]
        return self._emit(f"arith.{op}, {x.name}, {y.name} : {ELEMENT_TYPES[x.dtype]}")

    def compare(self, predicate: str, x: Scalar, y: Scalar) -> Scalar:
        return self._convert("extui", self._test(predicate, x, y), "i1", torch.bool)

    def select(self, condition: Scalar, x: Scalar, y: Scalar) -> Scalar:
        holds = self._test("ne", condition, self.number(0, condition.dtype))
        text = f"arith.select {holds}, {x.name}, {y.name} : {ELEMENT_TYPES[x.dtype]}"
        return Scalar(self._emit(text), x.dtype)

    def cast(self, x: Scalar | float, dtype: torch.dtype) -> Scalar:
        if not isinstance(x, Scalar):
            return self.number(x, dtype)
        if dtype == torch.bool and x.dtype != dtype:
            return self.compare("ne", x, self.number(0, x.dtype))
        source = ELEMENT_TYPES[x.dtype]
        if source == ELEMENT_TYPES[dtype]:
            return Scalar(x.name, dtype)
        if dtype.is_floating_point or x.dtype.is_floating_point:
            return self._convert(
                "sitofp" if dtype.is_floating_point else "fptosi", x.name, source, dtype
            )
        return self._convert(
            "extsi" if dtype.itemsize > x.dtype.itemsize else "trunci", x.name, source, dtype
        )

    def position(self, dim: int) -> Scalar:
        """Where along `dim` the element that is being computed lies."""
        return self._convert(
            "index_cast", self._emit(f"linalg.index {dim} : index"), "index", torch.int64
        )

    def look_up(self, table: int, positions: Sequence[Scalar]) -> Scalar:
        """An element of a table. A position outside it reads the nearest one."""
        shape, dtype = self._tables[table].shape, self._tables[table].dtype
        indices = []
        for position, size in zip(positions, shape, strict=True):
            inside = self.op(
                "arith.maxsi", self.cast(position, torch.int64), self.number(0, torch.int64)
            )
            inside = self.op("arith.minsi", inside, self.number(size - 1, torch.int64))
            indices.append(self._emit(f"arith.index_cast {inside.name} : i64 to index"))
        text = f"tensor.extract %table{table}[{', '.join(indices)}] : {tensor_type(shape, dtype)}"
        return Scalar(self._emit(text), dtype)


def write_generic(
    operands: Sequence[Value | float],
    tables: Sequence[Value],
    compute: Callable[..., Scalar],
    shape: Sequence[int],
    dtype: torch.dtype,
) -> str:
    """A function of the operands that are tensors, and then of the tables."""
    inputs = {f"%in{i}": x for i, x in enumerate(operands) if isinstance(x, Value)}
    arguments = inputs | {f"%table{i}": table for i, table in enumerate(tables)}
    types = {name: tensor_type(x.shape, x.dtype) for name, x in arguments.items()}
    body = Body(tables)
    elements = [
        Scalar(f"%in{i}.x", x.dtype) if isinstance(x, Value) else x for i, x in enumerate(operands)
    ]
    result = body.cast(compute(body, *elements), dtype)

    loops = [f"d{dim}" for dim in range(len(shape))]

    def write_map(sizes: Sequence[int]) -> str:
        first = len(shape) - len(sizes)
        indices = (loops[d] if size == shape[d] else "0" for d, size in enumerate(sizes, first))
        return f"affine_map<({', '.join(loops)}) -> ({', '.join(indices)})>"

    maps = ", ".join([*(write_map(x.shape) for x in inputs.values()), write_map(shape)])
    iterators = ", ".join(['"parallel"'] * len(shape))
    ins = (
        f"ins({', '.join(inputs)} : {', '.join(map(types.__getitem__, inputs))})" if inputs else ""
    )
    block = "".join(f"{name}.x: {ELEMENT_TYPES[x.dtype]}, " for name, x in inputs.items())
    element, tensor = ELEMENT_TYPES[dtype], tensor_type(shape, dtype)
    return f"""func.func @f({", ".join(map(": ".join, types.items()))}) -> {tensor} {{
      %init = tensor.empty() : {tensor}
      %result = linalg.generic {{indexing_maps = [{maps}], iterator_types = [{iterators}]}}
          {ins} outs(%init : {tensor}) {{
      ^bb0({block}%unused: {element}):
        {" ".join(body.lines)}
        linalg.yield {result.name} : {element}
      }} -> {tensor}
      return %result : {tensor}
    }}"""
