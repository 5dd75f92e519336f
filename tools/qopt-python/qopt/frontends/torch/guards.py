"""Finds what tracing assumed of the dynamic sizes."""

import ast
import operator
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import sympy
import torch
import torch.utils._pytree as pytree
from torch.export import ExportedProgram
from torch.utils._sympy import functions

from qopt.runtime import Error


def _divide(x: Any, y: Any) -> Any:
    are_whole = x.is_integer and y.is_integer
    return (functions.IntTrueDiv if are_whole else functions.FloatTrueDiv)(x, y)


_OPERATORS: dict[Any, Any] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: _divide,
    ast.FloorDiv: functions.FloorDiv,
    ast.Mod: functions.PythonMod,
    ast.Pow: operator.pow,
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
    "abs": sympy.Abs,
    "min": sympy.Min,
    "max": sympy.Max,
    "round": functions.RoundToInt,
    "float": functions.ToFloat,
    "torch.sym_float": functions.ToFloat,
    "math.ceil": functions.CeilToInt,
    "math.floor": functions.FloorToInt,
    "math.trunc": functions.TruncToInt,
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
        case ast.Constant(float(number)):
            return sympy.Float(number)
        case ast.UnaryOp(op, operand):
            key, operands = type(op), [operand]
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
            key, operands = type(op), [left, right]
        case ast.BoolOp(op, operands):
            key = type(op)
        case ast.Call(function, operands):
            return _OPERATORS[ast.unparse(function)](*(_read(x, sizes) for x in operands))
        case _:
            return sympy.sympify(sizes[ast.unparse(tree)])
    return _OPERATORS[key](*(_read(x, sizes) for x in operands))


def list_all_nodes(module: Any) -> Iterator[torch.fx.Node]:
    """Those of a region come before the node that it belongs to."""
    for node in module.graph.nodes:
        if node.op == "get_attr" and hasattr(inner := getattr(module, node.target, None), "graph"):
            yield from list_all_nodes(inner)
        yield node


def find_guards(program: ExportedProgram, environment: Any) -> Iterator[Any]:
    """A program that was loaded from a file has them only as Python text."""
    traced = environment.guards if environment else []
    yield from (guard.expr for guard in traced)
    if environment and not _is_traced_here(program, environment):
        sizes = _name_sizes(program)
        for text in program._guards_code:
            try:
                yield _read(ast.parse(text, mode="eval").body, sizes)
            except (KeyError, SyntaxError, TypeError):
                raise Error(f"qopt cannot check the export's assumption {text}") from None
    asserts = torch.ops.aten._assert_scalar.default
    for node in (x for x in list_all_nodes(program.graph_module) if x.target is asserts):
        for condition in node.all_input_nodes:
            if isinstance(asserted := condition.meta.get("val"), torch.SymBool):
                yield asserted.node.expr


def _is_traced_here(program: ExportedProgram, environment: Any) -> bool:
    """Only then does the environment know which inputs its symbols come from."""
    return bool(environment.tracked_fakes) or not program._guards_code


def is_about_size_one(guard: Any) -> bool:
    """Whether `guard` says that a size, which grows with the symbols, is not 0 or 1."""
    if not isinstance(guard, sympy.Ne) or guard.rhs not in (0, 1):
        return False
    return not guard.has(functions.Mod, functions.PythonMod, sympy.Mod)


def find_stride_guards(environment: Any) -> set[Any]:
    """Those about size 1 that PyTorch's own code made first, as it does to work out strides."""
    library = Path(torch.__file__).parent
    return {
        environment.replace(guard.expr)
        for guard in (environment.guards if environment else [])
        if is_about_size_one(guard.expr)
        and Path(getattr(guard.sloc.framework_loc, "filename", "")).is_relative_to(library)
    }
