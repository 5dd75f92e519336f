"""Finds what tracing assumed of the dynamic sizes."""

import ast
import operator
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import sympy
import torch
import torch.utils._pytree as pytree
from torch.export import ExportedProgram
from torch.utils._sympy.functions import FloorDiv, PythonMod

_OPERATORS: dict[Any, Any] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: FloorDiv,
    ast.Mod: PythonMod,
    ast.USub: operator.neg,
    ast.Not: sympy.Not,
    ast.And: sympy.And,
    ast.Or: sympy.Or,
    ast.Eq: sympy.Eq,
    ast.NotEq: sympy.Ne,
    ast.Lt: sympy.Lt,
    ast.LtE: sympy.Le,
    ast.Gt: sympy.Gt,
    ast.GtE: sympy.Ge,
    "min": sympy.Min,
    "max": sympy.Max,
}


def _name_sizes(program: ExportedProgram) -> dict[str, Any]:
    """Each size of the inputs, by the Python expression that a saved guard has for it."""
    specs = program.graph_signature.input_specs
    nodes = zip(program.graph.find_nodes(op="placeholder"), specs, strict=True)
    examples = [node.meta.get("val") for node, spec in nodes if spec.kind.name == "USER_INPUT"]
    args, kwargs = pytree.tree_unflatten(examples, program.call_spec.in_spec)
    top = program.module_call_graph[0].signature
    sizes = {}
    for name, tree in [
        *zip((top and top.forward_arg_names) or (), args, strict=False),
        *kwargs.items(),
    ]:
        # The third of `*rest` is called rest_2.
        rest, _, position = name.rpartition("_")
        for root in (f"L[{name!r}]", f"L[{rest!r}][{position}]", f"L['kwargs'][{name!r}]"):
            for path, leaf in pytree.tree_leaves_with_path(tree):
                for dim, size in enumerate(getattr(leaf, "shape", ())):
                    exact = size.node.expr if isinstance(size, torch.SymInt) else size
                    sizes[f"{root}{pytree.keystr(path)}.size()[{dim}]"] = exact
    return sizes


def _read(tree: ast.expr, sizes: dict[str, Any]) -> Any:
    """Raises KeyError for all but arithmetic on sizes. Nothing of the file is executed."""
    key: type[ast.AST]
    match tree:
        case ast.Constant(int(number)):
            return sympy.Integer(number)
        case ast.UnaryOp(op, operand):
            key, operands = type(op), [operand]
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
            key, operands = type(op), [left, right]
        case ast.BoolOp(op, operands):
            key = type(op)
        case ast.Call(ast.Name(name), operands):
            return _OPERATORS[name](*(_read(x, sizes) for x in operands))
        case _:
            return sympy.sympify(sizes[ast.unparse(tree)])
    return _OPERATORS[key](*(_read(x, sizes) for x in operands))


def find_guards(program: ExportedProgram, environment: Any) -> Iterator[Any]:
    """A program that was loaded from a file has them only as Python text."""
    yield from (guard.expr for guard in environment.guards)
    if not environment.guards and program._guards_code:
        sizes = _name_sizes(program)
        for text in program._guards_code:
            with suppress(KeyError):
                yield _read(ast.parse(text, mode="eval").body, sizes)
    asserts = torch.ops.aten._assert_scalar.default
    for node in program.graph.find_nodes(op="call_function", target=asserts):
        for condition in node.all_input_nodes:
            if isinstance(asserted := condition.meta.get("val"), torch.SymBool):
                yield asserted.node.expr
