"""The tuples, dictionaries and classes that hold a model's tensors, in a form that can be saved."""

import dataclasses
from collections import namedtuple
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import torch.utils._pytree as pytree


class Record(dict[Any, Any]):
    """Stands for a result whose class this process lacks. Read it by name, key or position."""

    def __init__(self, items: Iterable[tuple[Any, Any]] = (), absent: Sequence[str] = ()) -> None:
        """The fields that are `absent` read as None, but are no keys."""
        super().__init__(items)
        self._absent = list(absent)

    def __getattr__(self, name: str) -> Any:
        if name in self or name in vars(self).get("_absent", ()):
            return self.get(name)
        raise AttributeError(f"the result has no field '{name}'")

    def __getitem__(self, key: Any) -> Any:
        is_position = isinstance(key, slice) or (isinstance(key, int) and key not in self)
        return self.to_tuple()[key] if is_position else super().__getitem__(key)

    def to_tuple(self) -> tuple[Any, ...]:
        return tuple(self.values())


@dataclasses.dataclass
class _NamedTuple:
    """Stands for one in a structure."""

    name: str
    fields: dict[str, Any]


@cache
def _make_named_tuple(name: str, fields: tuple[str, ...]) -> Any:
    return namedtuple(name, fields)


pytree.register_pytree_node(
    Record,
    lambda record: (list(record.values()), [list(record), record._absent]),
    lambda values, context: Record(zip(context[0], values, strict=True), context[1]),
    serialized_type_name="qopt.Record",
)
pytree.register_pytree_node(
    _NamedTuple,
    lambda named: (list(named.fields.values()), [named.name, list(named.fields)]),
    lambda values, context: _make_named_tuple(context[0], tuple(context[1]))(*values),
    serialized_type_name="qopt.NamedTuple",
)


def _find_keys(spec: Any) -> list[Any] | None:
    keys = getattr(spec.context, "_fields", spec.context)
    if spec.type is _NamedTuple:
        keys = keys[1]
    elif isinstance(keys, list | tuple) and keys and isinstance(keys[0], list):
        keys = keys[0]  # A dataclass also lists the fields that are None.
    fits = isinstance(keys, list | tuple) and len(keys) == spec.num_children
    return list(keys) if fits and all(isinstance(key, str | int) for key in keys) else None


def name_leaves(spec: Any, path: tuple[Any, ...] = ()) -> list[str]:
    """The path of each; empty where that has no name in it."""
    if spec.is_leaf():
        return [".".join(map(str, path)) if any(isinstance(key, str) for key in path) else ""]
    children = zip(_find_keys(spec) or range(spec.num_children), spec.children(), strict=True)
    return [name for key, child in children for name in name_leaves(child, (*path, key))]


def _make_portable(spec: Any, mapping: type = dict) -> Any:
    """The same structure, of classes that every process has."""
    if spec.is_leaf():
        return 0
    children, keys = [_make_portable(x, mapping) for x in spec.children()], _find_keys(spec)
    if keys is None:
        return children if spec.type is list else tuple(children)
    items = zip(keys, children, strict=True)
    if hasattr(spec.context, "_fields"):
        return _NamedTuple(spec.context.__name__, dict(items))
    if spec.type is _NamedTuple:
        return _NamedTuple(spec.context[0], dict(items))
    if spec.type is dict:
        return mapping(items)
    if spec.type is Record:
        return Record(items, spec.context[1])
    fields = dataclasses.fields(spec.type) if dataclasses.is_dataclass(spec.type) else ()
    return Record(items, [field.name for field in fields if field.name not in keys])


def dump_structure(spec: Any) -> list[str]:
    """The forms to try when loading, where the model's own classes may be missing."""
    portable = pytree.treespec_dumps(pytree.tree_structure(_make_portable(spec)))
    with suppress(NotImplementedError, TypeError, RuntimeError):
        return [pytree.treespec_dumps(spec), portable]
    return [portable]


def load_structure(forms: list[str]) -> Any:
    with suppress(NotImplementedError, KeyError):
        return pytree.treespec_loads(forms[0])
    # Version 1 has dictionaries for all classes.
    return pytree.tree_structure(_make_portable(pytree.treespec_loads(forms[-1]), Record))


def flatten_like(spec: Any, tree: Any) -> list[Any]:
    """The leaves of `tree`, which may be of other classes than `spec` if it has the same keys.

    Raises:
        ValueError: If it has another structure.
    """
    if spec.is_leaf():
        return [tree]
    given = pytree.tree_flatten(tree, is_leaf=lambda node: node is not tree)
    children: Any = given[0]
    keys, wanted = _find_keys(given[1]), _find_keys(spec)
    if keys is not None and wanted is not None:
        by_key = dict(zip(keys, children, strict=True))
        children = [by_key[key] for key in wanted] if by_key.keys() == set(wanted) else None
    elif not isinstance(tree, tuple | list) and given[1].type is not spec.type:
        children = None
    elif isinstance(tree, dict) and given[1].context != spec.context:
        return list(spec.flatten_up_to(tree))
    if children is None or given[1].is_leaf():
        raise ValueError("the structure differs")
    pairs = zip(spec.children(), children, strict=True)
    return [leaf for child, part in pairs for leaf in flatten_like(child, part)]
