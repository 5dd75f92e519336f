"""Remembers the Python objects that a module holds, to tell what a call changes and undo it."""

import dataclasses
import sys
from collections import deque
from collections.abc import Iterator, MutableMapping
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import torch

# The value of a place that does not exist.
ABSENT: Any = object()
_MODULE_TABLES = ("_parameters", "_buffers", "_modules")
_PLAIN = (bool, int, float, str, bytes)


def get_storage_id(tensor: torch.Tensor) -> int:
    """Equal for a tensor and its views."""
    has_storage = torch._C._has_storage(tensor)
    return int(tensor.untyped_storage()._cdata) if has_storage else id(tensor)


def get_geometry(tensor: torch.Tensor) -> tuple[Any, ...]:
    """Equal for tensors that are the same elements in the same arrangement."""
    if tensor.layout != torch.strided or tensor.is_nested:
        return (id(tensor),)
    view = tensor.storage_offset(), tensor.shape, tensor.stride(), tensor.dtype
    return get_storage_id(tensor), *view


class _Fields(MutableMapping[str, Any]):
    """The fields of a dataclass with slots, as `vars` gives those of others."""

    def __init__(self, owner: Any) -> None:
        self._owner = owner

    def __getitem__(self, key: str) -> Any:
        return getattr(self._owner, key)

    def __setitem__(self, key: str, value: Any) -> None:
        object.__setattr__(self._owner, key, value)

    def __delitem__(self, key: str) -> None:
        object.__delattr__(self._owner, key)

    def __iter__(self) -> Iterator[str]:
        names = (field.name for field in dataclasses.fields(self._owner))
        return (name for name in names if hasattr(self._owner, name))

    def __len__(self) -> int:
        return sum(1 for _ in self)


class Place(NamedTuple):
    """An attribute, or an item of a list or dictionary."""

    holder: Any
    key: Any
    name: str

    def get(self) -> Any:
        is_list = isinstance(self.holder, list | deque)
        exists = self.key < len(self.holder) if is_list else self.key in self.holder
        return self.holder[self.key] if exists else ABSENT

    def set(self, value: Any) -> None:
        if value is ABSENT:
            del self.holder[self.key]
        else:
            self.holder[self.key] = value


class _Saved(NamedTuple):
    holder: Any
    contents: Any
    # How to name an item, with `{}` for its key.
    pattern: str
    place: Place


def _get_attributes(value: Any) -> MutableMapping[str, Any] | None:
    """None for classes, functions, loggers, queues and the like, which others may be using."""
    library = type(value).__module__.partition(".")[0]
    # A class that `exec` defines says that it is of `builtins`.
    if isinstance(value, type) or (
        library in sys.stdlib_module_names
        and not isinstance(value, SimpleNamespace | torch.nn.Module)
    ):
        return None
    if isinstance(attributes := getattr(value, "__dict__", None), dict):
        return attributes
    return _Fields(value) if dataclasses.is_dataclass(value) else None


def _is_same(old: Any, new: Any) -> bool:
    return old is new or (type(old) is type(new) and isinstance(old, _PLAIN) and old == new)


class Snapshot:
    """All that can be reached from `root`. It does not copy the elements of tensors."""

    def __init__(self, root: Any) -> None:
        # Each tensor with the nearest place that can be assigned; a tuple may lie between them.
        self.tensors: list[tuple[Place, torch.Tensor]] = []
        # The dictionaries in which modules keep their buffers and parameters.
        self.registries: set[int] = set()
        self._saved: list[_Saved] = []
        self._views: list[tuple[Place, torch.Tensor, torch.Tensor]] = []
        seen: set[int] = set()
        pending = deque([(Place({"": root}, "", ""), root)])
        while pending:
            place, value = pending.popleft()
            if isinstance(value, torch.Tensor):
                self.tensors.append((place, value))
                if not torch.nn.parameter.is_lazy(value):
                    self._views.append((place, value, value.data))
            elif isinstance(value, tuple):
                pending += ((place, item) for item in value)
            elif not isinstance(value, _PLAIN) and id(value) not in seen:
                seen.add(id(value))
                pending += self._save(place, value)

    def _save(self, place: Place, value: Any) -> Iterator[tuple[Place, Any]]:
        """Gives what `value` holds."""
        name = place.name.replace("{", "{{").replace("}", "}}")
        if isinstance(value, np.ndarray | set):
            if not isinstance(value, np.memmap):
                self._saved.append(_Saved(value, value.copy(), "", place))
            return
        holder, pattern = value, name + "[{!r}]"
        if not isinstance(value, dict | list | deque):
            holder, pattern = _get_attributes(value), (name + ".{}").lstrip(".")
        elif place.key in _MODULE_TABLES:
            self.registries.add(id(value))
            pattern = (name.removesuffix(place.key) + "{}").lstrip(".")
        if holder is None:
            return
        contents = dict(enumerate(holder) if isinstance(holder, list | deque) else holder)
        self._saved.append(_Saved(holder, contents, pattern, place))
        for key, item in contents.items():
            if item is not None and not isinstance(item, _PLAIN):
                yield Place(holder, key, pattern.format(key)), item

    @staticmethod
    def _find_changes(saved: _Saved) -> list[Place]:
        """A container whose items cannot be told apart has changed as a whole."""
        holder, contents, pattern, place = saved
        if isinstance(holder, np.ndarray):
            return [] if holder.tobytes() == contents.tobytes() else [place]
        if isinstance(holder, set):
            return [] if holder == contents else [place]
        is_list = isinstance(holder, list | deque)
        if is_list and len(holder) != len(contents):
            return [place]
        now = dict(enumerate(holder) if is_list else holder)
        return [
            Place(holder, key, pattern.format(key))
            for key in contents | now
            if not _is_same(contents.get(key, ABSENT), now.get(key, ABSENT))
        ]

    def find_changes(self) -> list[Place]:
        """The places that now hold something else."""
        return [place for saved in self._saved for place in self._find_changes(saved)]

    def find_moved_tensors(self) -> list[tuple[Place, torch.Tensor]]:
        """Those that were given other memory, as `tensor.data = other` does."""
        return [
            (place, tensor)
            for place, tensor, view in self._views
            if type(view) is torch.Tensor
            and view.layout == torch.strided
            and get_geometry(tensor) != get_geometry(view)
        ]

    def restore(self) -> None:
        moved = {id(tensor) for _, tensor in self.find_moved_tensors()}
        for _, tensor, view in self._views:
            if id(tensor) in moved:
                tensor.data = view
        for saved in self._saved:
            holder, contents, _, _ = saved
            if not (changes := self._find_changes(saved)):
                continue
            if isinstance(holder, np.ndarray):
                holder[...] = contents
            elif isinstance(holder, set):
                holder.clear()
                holder.update(contents)
            elif isinstance(holder, list | deque):
                holder.clear()
                holder.extend(contents.values())
            else:
                for place in changes:
                    place.set(contents.get(place.key, ABSENT))
