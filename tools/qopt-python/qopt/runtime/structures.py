"""The tuples, dictionaries and classes that hold a model's tensors, in a form that can be saved."""

import dataclasses
import json
from collections import namedtuple
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from qopt.runtime.arrays import find_torch_tensors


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


class Outputs(tuple[Any, ...]):
    """The outputs of an ONNX model. Unpack them, or read them by position or by name."""

    names: Sequence[str] = ()

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str) and key not in self.names:
            raise KeyError(f"the model has no output {key!r}, only {', '.join(self.names)}")
        return super().__getitem__(self.names.index(key) if isinstance(key, str) else key)


@cache
def _make_named_tuple(name: str, fields: tuple[str, ...]) -> Any:
    return namedtuple(name, fields)


def get_class_name(cls: Any) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"


def _spell(keys: Iterable[Any]) -> list[str | int]:
    """Keys as JSON can hold them."""
    return [key if isinstance(key, str | int) else repr(key) for key in keys]


def _split(node: Any) -> tuple[Sequence[Any] | None, Sequence[Any]] | None:
    """The keys, if it has any, and the children. None for a leaf."""
    if (adapter := find_torch_tensors()) and (known := adapter.split_node(node)):
        return known[0], known[1]
    if isinstance(node, Mapping):
        return list(node), list(node.values())
    if isinstance(node, tuple | list):
        return getattr(node, "_fields", None), node
    if dataclasses.is_dataclass(node):
        fields = {x.name: getattr(node, x.name) for x in dataclasses.fields(node)}
        return _split({name: value for name, value in fields.items() if value is not None})
    return None


def sketch(tree: Any, show: Callable[[Any], str]) -> Any:
    """`tree` in lists, tuples and dictionaries, with `show` applied to each leaf."""
    if (node := _split(tree)) is None:
        return show(tree)
    keys, children = node[0], [sketch(child, show) for child in node[1]]
    if keys is not None:
        return dict(zip(keys, children, strict=True))
    return children if isinstance(tree, list) else tuple(children)


@dataclasses.dataclass(frozen=True)
class Structure:
    """A tree without its leaves."""

    # "leaf", "tuple", "list", "dict", "named tuple", "outputs", or "record" for any other class
    # with keys.
    kind: str
    children: Sequence["Structure"] = ()
    keys: Sequence[Any] | None = None
    # Of a named tuple, or of a class without keys.
    name: str = ""
    # The fields of a record that are None.
    absent: Sequence[str] = ()

    def dump(self) -> dict[str, Any]:
        keys = None if self.keys is None else _spell(self.keys)
        return vars(self) | {"children": [child.dump() for child in self.children], "keys": keys}

    @classmethod
    def load(cls, saved: dict[str, Any]) -> "Structure":
        fields: dict[str, Any] = saved | {"children": list(map(cls.load, saved["children"]))}
        return cls(**fields)

    @classmethod
    def of_version_1(cls, forms: list[str]) -> "Structure":
        """It has PyTorch's JSON twice: as it is, and with a dictionary for each class with keys."""

        def read(node: dict[str, Any]) -> Structure:
            if node["type"] is None:
                return LEAF
            kind = node["type"].removeprefix("builtins.")
            children = list(map(read, node["children_spec"]))
            if kind != "dict":
                return cls(kind, children)
            kind = "dict" if forms[0] == forms[-1] else "record"
            return cls(kind, children, json.loads(node["context"]))

        return read(json.loads(forms[-1])[1])

    def name_leaves(self, path: tuple[Any, ...] = ()) -> list[str]:
        """The path of each; empty where that has no name in it."""
        if self.kind == "leaf":
            return [".".join(map(str, path)) if any(isinstance(key, str) for key in path) else ""]
        children = zip(self.keys or range(len(self.children)), self.children, strict=True)
        return [name for key, child in children for name in child.name_leaves((*path, key))]

    def build(self, leaves: Iterator[Any]) -> Any:
        """The tree with these leaves, of classes that every process has."""
        if self.kind == "leaf":
            return next(leaves)
        children = [child.build(leaves) for child in self.children]
        if self.keys is None:
            return children if self.kind == "list" else tuple(children)
        if self.kind == "named tuple":
            return _make_named_tuple(self.name, tuple(self.keys))(*children)
        if self.kind == "outputs":
            outputs = Outputs(children)
            outputs.names = self.keys
            return outputs
        items = zip(self.keys, children, strict=True)
        return dict(items) if self.kind == "dict" else Record(items, self.absent)

    def flatten(self, tree: Any) -> list[Any]:
        """The leaves of `tree`, which may be of other classes if it has the same keys.

        Raises:
            ValueError: If it has another structure.
        """
        if self.kind == "leaf":
            return [tree]
        keys, children = _split(tree) or (None, None)
        if keys is not None and children is not None and self.keys is not None:
            by_key, wanted = dict(zip(_spell(keys), children, strict=True)), _spell(self.keys)
            children = [by_key[key] for key in wanted] if by_key.keys() == set(wanted) else None
        elif not isinstance(tree, tuple | list) and (
            keys is not None or self.name not in (get_class_name(type(tree)), "")
        ):
            children = None
        if children is None:
            raise ValueError("the structure differs")
        pairs = zip(self.children, children, strict=True)
        return [leaf for child, subtree in pairs for leaf in child.flatten(subtree)]


LEAF = Structure("leaf")
